// Elementary functions of two tensors, and complex numbers made from two.
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

/// The logarithm of `base ** a + base ** b`, where `unit` is the natural logarithm of the base.
Value log_of_sum(Value a, Value b, double unit) {
  const Value a_leads = real(a) >= real(b);
  const Value larger = select(a_leads, a, b);
  const Value gap = select(a_leads, b, a) - larger;
  const Value excess = unit == 1 ? log1p(exp(gap)) : log1p(exp(gap * unit)) / unit;
  return select(is_infinite(real(a)) & eq(a, b), a, larger + excess);
}

/// 0 where `x` is 0, even if the logarithm of `y` is infinite or undefined.
template <Value (*Log)(Value)>
Value times_log(Value x, Value y) {
  return select(eq(x, 0) & ~is_nan(y), 0, x * Log(y));
}

constexpr BinaryOp binary_ops[] = {
    {"atan2", "default", as_floats, [](Value y, Value x) { return atan2(y, x); }},
    {"hypot", "default", floats, hlo::hypot},
    {"copysign", "Tensor Scalar", as_floats, copy_sign},
    {"logaddexp", "default", floats | complexes,
     [](Value a, Value b) { return log_of_sum(a, b, 1); }},
    {"logaddexp2", "default", floats,
     [](Value a, Value b) { return log_of_sum(a, b, std::numbers::ln2); }},
    {"xlogy", "Tensor Scalar_Self Scalar_Other", as_floats, times_log<log>},
    {"special_xlog1py", "default self_scalar other_scalar", as_floats, times_log<log1p>},
};

Tensor nextafter(const Tensor& self, const Tensor& other) {
  const Pointwise op({self, other}, floats);
  return op.result(binary("chlo.next_after", cast(self, op.dtype()), cast(other, op.dtype())));
}

Tensor from_parts(const Tensor& real, const Tensor& imag) {
  return like_operands(complex(real, imag), {real, imag});
}

Tensor polar(const Tensor& length, const Tensor& angle) {
  return like_operands(complex(length * cos(angle), length * sin(angle)), {length, angle});
}

const Register table{lowerings_of(binary_ops)};
const Register registered{
    {"nextafter", nextafter},
    {"complex", from_parts},
    {"polar", polar},
};

}  // namespace
}  // namespace lazuli::lower
