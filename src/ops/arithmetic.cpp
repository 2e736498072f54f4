// Sums, products, quotients and remainders.
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

/// `term` times an argument like `alpha`, which is mostly left at 1.
Value times(const Pointwise& op, Value factor, Value term) {
  return factor.is_constant(1) ? term : op.number(factor) * term;
}

/// Unlike the `value` of `addcmul`, it is rounded to the operands' type.
Value times_alpha(const Pointwise& op, Value alpha, Value term) {
  const bool is_whole = is_integer(alpha.dtype());
  require(is_whole ||
              (is_bool(alpha.dtype()) ? is_bool(op.dtype()) : can_cast(alpha.dtype(), op.dtype())),
          "an alpha of the result's kind");
  return times(op, checked_cast(alpha, op.dtype()), term);
}

Tensor add(const Tensor& self, const Tensor& other, Value alpha) {
  const Pointwise op({self, other}, booleans | numbers);

  return op.result(op(self) + times_alpha(op, alpha, op(other)));
}

Tensor sub(const Tensor& self, const Tensor& other, Value alpha) {
  require(!is_bool(self.dtype()) && !is_bool(other.dtype()), "no booleans");
  const Pointwise op({self, other}, numbers);

  return op.result(op(self) - times_alpha(op, alpha, op(other)));
}

Tensor rsub(const Tensor& self, const Tensor& other, Value alpha) {
  return sub(other, self, alpha);
}

/// Products and quotients of 16-bit floats use a scalar on the right without rounding it first.
Value right_operand(const Pointwise& op, Value other) {
  return other.count() == 1 ? cast(other, compute_type(op.dtype())) : op(other);
}

Tensor mul(const Tensor& self, const Tensor& other) {
  const Pointwise op({self, other}, any_type);
  return op.result(op(self) * right_operand(op, other));
}

Tensor true_divide(const Tensor& self, const Tensor& other) {
  const Pointwise op({self, other}, as_inexact);
  return op.result(op(self) / right_operand(op, other));
}

/// XLA divides integers by zero quietly. A Python number needs no check in the program.
void check_divisor(Value dividend, Value divisor) {
  if (!is_integer(divisor.dtype()) || dividend.empty()) return;
  if (divisor.instruction().opcode != opcode::number) {
    check(ne(divisor, 0), Raises::runtime_error, "ZeroDivisionError", {},
          {divisor, {.but_not = 0}});
    return;
  }
  const int64_t dropped_bits = 64 - 8 * byte_size(divisor.dtype());
  require_number(divisor, [=](const Literal& n) { return n.integer() << dropped_bits != 0; });
}

Value fmod(Value a, Value b) {
  check_divisor(a, b);
  return a % b;
}

/// Whether the quotient, rounded towards zero, lies above the true one.
Value overshoots(Value rest, Value b) { return ne(rest, 0) & ne(rest < 0, b < 0); }

Value remainder(Value a, Value b) {
  const Value rest = fmod(a, b);
  return select(overshoots(rest, b), rest + b, rest);
}

/// As in Python, where `a == b * (a // b) + a % b` even if `a / b` rounds up to a whole number.
Value floored_quotient(Value a, Value b) {
  const Value rest = fmod(a, b);
  const Value excess = cast(overshoots(rest, b), a.dtype());
  if (is_integer(a.dtype())) return a / b - excess;
  const Value nearly_whole = (a - rest) / b - excess;
  const Value below = floor(nearly_whole);
  const Value whole = select(nearly_whole - below > 0.5, below + 1, below);
  return select(eq(b, 0), a / b, select(eq(whole, 0), copy_sign(whole, a / b), whole));
}

Tensor floor_divide(const Tensor& self, const Tensor& other) {
  const Pointwise op({self, other}, reals);
  return op.result(floored_quotient(op(self), right_operand(op, other)));
}

Tensor trunc_divide(const Tensor& self, const Tensor& other) {
  const Pointwise op({self, other}, reals);
  const Value divisor = right_operand(op, other);
  check_divisor(self, divisor);
  const Value quotient = op(self) / divisor;
  if (is_integer(op.dtype())) return op.result(quotient);
  return op.result(trunc(other.count() == 1 ? quotient : op(quotient)));
}

Tensor divide(const Tensor& self, const Tensor& other, const std::optional<std::string>& mode) {
  if (!mode) return true_divide(self, other);
  require(mode == "floor" || mode == "trunc", "a known rounding mode");
  return mode == "floor" ? floor_divide(self, other) : trunc_divide(self, other);
}

Value gcd(Value a, Value b) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  return while_loop(
      {broadcast_to(abs(a), shape), broadcast_to(abs(b), shape)},
      [](const Values& pair) { return any(pair[0], all_axes(pair[0])); },
      [](const Values& pair) {
        const Value done = eq(pair[0], 0);
        return Values{select(done, 0, pair[1] % pair[0]), select(done, pair[1], pair[0])};
      })[1];
}

Value lcm(Value a, Value b) {
  const Value divisor = gcd(a, b);
  return select(eq(divisor, 0), 0, abs(a / divisor * b));
}

Tensor addcmul(const Tensor& self, const Tensor& first, const Tensor& second, Value value) {
  const Pointwise op({self, first, second}, numbers);
  return op.result(op(self) + times(op, value, op(first)) * op(second));
}

Tensor addcdiv(const Tensor& self, const Tensor& first, const Tensor& second, Value value) {
  require(is_inexact(first.dtype()) || is_inexact(second.dtype()), "no division of integers");
  const Pointwise op({self, first, second}, numbers);
  return op.result(op(self) + times(op, value, op(first)) / op(second));
}

/// Starts from the nearer end, so that the weights 0 and 1 give the ends exactly.
Value interpolate(Value start, Value end, Value weight) {
  const Value near_start = abs(weight) < 0.5;
  return select(near_start, start, end) + select(near_start, weight, weight - 1) * (end - start);
}

Tensor lerp_by_number(const Tensor& self, const Tensor& end, Value weight) {
  require(self.dtype() == end.dtype(), "ends of one type");
  const Pointwise op({self, end}, floats | complexes);
  return op.result(interpolate(op(self), op(end), op.number(weight)));
}

Tensor lerp(const Tensor& self, const Tensor& end, const Tensor& weight) {
  require(self.dtype() == end.dtype() && (weight.rank() == 0 || weight.dtype() == self.dtype()),
          "operands of one type");
  const Pointwise op({self, end, weight}, floats | complexes);
  return op.result(interpolate(op(self), op(end), op(weight)));
}

constexpr BinaryOp binary_ops[] = {
    {"fmod", "Tensor Scalar", reals, fmod},
    {"remainder", "Tensor Scalar Scalar_Tensor", reals, remainder},
    {"gcd", "default", integers, gcd},
    {"lcm", "default", integers, lcm},
};

const Register table{lowerings_of(binary_ops)};
const Register registered{
    {"add.Tensor", add},
    {"add.Scalar", add},
    {"sub.Tensor", sub},
    {"sub.Scalar", sub},
    {"rsub.Tensor", rsub},
    {"rsub.Scalar", rsub},
    {"mul.Tensor", mul},
    {"mul.Scalar", mul},
    {"div.Tensor", true_divide},
    {"div.Scalar", true_divide},
    {"div.Tensor_mode", divide},
    {"div.Scalar_mode", divide},
    {"floor_divide", floor_divide},
    {"floor_divide.Scalar", floor_divide},
    {"addcmul", addcmul},
    {"addcdiv", addcdiv},
    {"lerp.Scalar", lerp_by_number},
    {"lerp.Tensor", lerp},
};

}  // namespace
}  // namespace lazuli::lower
