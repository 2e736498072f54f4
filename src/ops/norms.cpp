// Vector norms, and the distances that they measure.
#include "ops/norms.h"

#include <cmath>

namespace lazuli::lower {
namespace {

/// |x| to the power `p`.
Value magnitude_power(Value x, double p) {
  if (p == 2) return real(x * conj(x));
  return p == 1 ? abs(x) : pow(abs(x), p);
}

/// `self` in the type that the caller of a norm asked for, which may only be wider.
Value norm_operand(Value self, std::optional<DType> dtype) {
  const DType wanted = dtype.value_or(self.dtype());
  require(
      category(wanted) == category(self.dtype()) && promote_types(self.dtype(), wanted) == wanted,
      "a wider type of the same kind");
  return cast(self, wanted);
}

Value norm(Value self, std::optional<double> p, const Ints& dims, bool keep) {
  const Value result = p_norm(self, p.value_or(2), reduction_axes(dims, self.rank()), keep);
  return cast(result, real_type(self.dtype()));
}

Value norm_as(Value self, std::optional<double> p, const Ints& dims, bool keep, DType dtype) {
  return norm(norm_operand(self, dtype), p, dims, keep);
}

Value vector_norm(Value self, double p, const std::optional<Ints>& dims, bool keep,
                  std::optional<DType> dtype) {
  const Dim count = product(pick(self.shape(), reduction_axes(dims, self.rank())));
  require(count != 0 || (p >= 0 && !std::isinf(p)), "elements, or a norm with an identity");
  return norm(norm_operand(self, dtype), p, dims.value_or(Ints{}), keep);
}

Value renorm(Value self, double p, int64_t dim, Value max_norm) {
  require(p > 0 && self.rank() > 1, "a positive order, and at least two dims");
  require(!is_complex(max_norm.dtype()), "a real limit");
  require_number(max_norm, [](const Literal& limit) { return limit.real() >= 0; });
  const Ints axes = other_axes(self.rank(), {wrap_axis(dim, self.rank())});
  const Value norms = p_norm(self, p, axes, keep_dims);
  const Value limit = cast(max_norm, norms.dtype());
  const Value factor = select(norms > limit, limit / (norms + 1e-7), 1);
  return cast(widen(self) * cast(factor, compute_type(self.dtype())), self.dtype());
}

/// [..., rows of a, rows of b, columns].
Value row_differences(Value a, Value b, double p) {
  require(a.dtype() == DType::f32 || a.dtype() == DType::f64, "f32 or f64");
  require(a.rank() >= 2 && b.rank() >= 2 && a.dim(-1) == b.dim(-1), "rows of one length");
  require(p >= 0, "an order that is not negative");
  const Value differences = unsqueeze(a, a.rank() - 1) - unsqueeze(b, b.rank() - 2);
  // XLA may store them all, which the CPU kernel never does.
  require(differences.count().bound() <= 1 << 24, "few enough differences to store");
  return differences;
}

Value cdist(Value a, Value b, double p, std::optional<int64_t> mode) {
  require(mode.value_or(0) >= 0 && mode.value_or(0) <= 2, "a known mode");
  const Value differences = row_differences(a, b, p);
  return p_norm(differences, p, {differences.rank() - 1});
}

/// The derivative of `norm`, the `p`-norm of a vector, by each of its elements `x`.
Value norm_slope(Value x, Value norm, double p) {
  if (p == 0) return full_like(x, 0);
  if (p == 1) return sign(x);
  if (std::isinf(p)) return select(abs(x) >= norm, sign(x), 0);
  const Value slope = p == 2 ? x / norm : sign(x) * pow(abs(x) / norm, p - 1);
  return select(eq(norm, 0) | eq(x, 0), 0, slope);
}

Value cdist_backward(Value grad, Value a, Value b, double p, Value distances) {
  const Value differences = row_differences(a, b, p);
  if (differences.empty()) return full_like(a, 0);  // without broadcasting, as on the CPU
  const int64_t last = differences.rank() - 1;
  require(grad.shape() == pick(differences.shape(), range(last)) && grad.type() == distances.type(),
          "a gradient like the distances");
  return sum(unsqueeze(grad, last) * norm_slope(differences, unsqueeze(distances, last), p),
             {last - 1});
}

const Register registered{
    {"linalg_vector_norm", vector_norm},
    {"norm.ScalarOpt_dim", norm},
    {"norm.ScalarOpt_dim_dtype", norm_as},
    {"renorm", renorm},
    {"_cdist_forward", cdist},
    {"_cdist_backward", cdist_backward},
};

}  // namespace

Value p_norm(Value x, double p, const Ints& axes, bool keep_dims) {
  require(is_inexact(x.dtype()), "floats or complex numbers");
  x = widen(x);
  if (p == 0) return sum(cast(ne(x, 0), real_type(x.dtype())), axes, keep_dims);
  if (std::isinf(p) && p > 0) return reduce(abs(x), 0, axes, keep_dims, maximum);
  // The norm of one element needs no power, which might overflow.
  if (std::isinf(p) || product(pick(x.shape(), axes)) == 1) return min(abs(x), axes, keep_dims);
  const Value total = sum(magnitude_power(x, p), axes, keep_dims);
  if (p == 1) return total;
  return p == 2 ? sqrt(total) : pow(total, 1 / p);
}

}  // namespace lazuli::lower
