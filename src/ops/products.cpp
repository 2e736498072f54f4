// Products of matrices and vectors.
#include <algorithm>
#include <numbers>

#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

/// Contracts `a` and `b`, which have the given ranks. The result is not yet rounded to 16 bits.
Value contract(Value a, int64_t a_rank, Value b, int64_t b_rank, const DotAxes& axes) {
  require(a.rank() == a_rank && b.rank() == b_rank, "operands of the product's ranks");
  require_ordinary(a.dtype());
  return dot(a, b, axes, compute_type(a.dtype()));
}

Value matrix_matrix(Value a, Value b) { return contract(a, 2, b, 2, {{1}, {0}}); }
Value matrix_vector(Value a, Value b) { return contract(a, 2, b, 1, {{1}, {0}}); }

Value vector_vector(Value a, Value b) {
  require(a.rank() == 1 && a.type() == b.type() && !is_bool(a.dtype()), "like vectors of numbers");
  require_ordinary(a.dtype());
  return sum(widen(a) * widen(b), {0});
}

Value conjugate_vector_vector(Value a, Value b) { return vector_vector(conj(a), b); }
Value batched(Value a, Value b) { return contract(a, 3, b, 3, {{2}, {1}, {0}, {0}}); }
Value summed_over_batch(Value a, Value b) { return contract(a, 3, b, 3, {{0, 2}, {0, 1}}); }

Value scaled(Value x, Value factor) {
  return factor.is_constant(1) ? x : x * checked_cast(factor, x.dtype());
}

/// `beta * self + alpha * product`. Where `beta` is 0, not even a NaN in `self` counts.
Value blend(Value self, Value product, Value beta, Value alpha) {
  Value kept = scaled(widen(self), beta);
  if (!beta.is_constant(1)) kept = select(eq(cast(beta, kept.dtype()), 0), 0, kept);
  return scaled(product, alpha) + broadcast_to(kept, product.shape());
}

using Multiply = Value (*)(Value, Value);

template <Multiply multiply>
Value plain(Value a, Value b) {
  return cast(multiply(a, b), a.dtype());
}

template <Multiply multiply>
Value added(Value self, Value a, Value b, Value beta, Value alpha) {
  require(self.dtype() == a.dtype(), "operands of one type");
  return cast(blend(self, multiply(a, b), beta, alpha), self.dtype());
}

Value addmm_activation(Value self, Value a, Value b, Value beta, Value alpha, bool use_gelu) {
  require(is_floating(self.dtype()), "floats");
  const Value x = widen(added<matrix_matrix>(self, a, b, beta, alpha));
  return cast(use_gelu ? 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2))) : maximum(x, 0),
              self.dtype());
}

Tensor addr(const Tensor& self, Value column, Value row, Value beta, Value alpha) {
  require(column.rank() == 1 && row.rank() == 1, "two vectors");
  const DType dtype = result_type({self, column, row});
  require_ordinary(dtype);
  for (const Value& factor : {beta, alpha}) {
    require(is_bool(dtype) || !is_bool(factor.dtype()), "boolean factors only for booleans");
    require(is_inexact(dtype) || !is_inexact(factor.dtype()), "whole factors for whole numbers");
  }
  const Value outer = widen(cast(unsqueeze(column, 1), dtype)) * widen(cast(row, dtype));
  return like_operands(cast(blend(cast(self, dtype), outer, beta, alpha), dtype), {self});
}

Value int_mm(Value a, Value b) {
  require((a.dtype() == DType::s8 || a.dtype() == DType::u8) && b.dtype() == DType::s8, "bytes");
  if (a.dtype() == DType::u8) {
    as_last_resort("operands of one type");
    return matrix_matrix(cast(a, DType::s32), cast(b, DType::s32));
  }
  require(a.rank() == 2 && b.rank() == 2, "matrices");
  return dot(a, b, {{1}, {0}}, DType::s32);
}

Value mm_by_bytes(Value a, Value bytes) { return plain<matrix_matrix>(a, cast(bytes, a.dtype())); }

Value cross(Value a, Value b, int64_t dim) {
  const int64_t axis = wrap_axis(dim, a.rank());
  require(a.rank() == b.rank() && a.dim(axis) == 3 && b.dim(axis) == 3, "vectors of length 3");
  require(a.dtype() == b.dtype(), "operands of one type");
  require_ordinary(a.dtype());
  const auto part = [&](Value x, int64_t i) { return widen(narrow(x, axis, i % 3, 1)); };
  Values parts;
  for (int64_t i = 0; i < 3; ++i) {
    parts.push_back(part(a, i + 1) * part(b, i + 2) - part(a, i + 2) * part(b, i + 1));
  }
  return cast(concat(parts, axis), a.dtype());
}

/// An array whose axes have names, as in `einsum`.
struct Labelled {
  Value value;
  Ints labels;

  Ints axes_of(const Ints& wanted) const {
    Ints axes;
    for (const int64_t label : wanted) {
      axes.push_back(std::ranges::find(labels, label) - labels.begin());
    }
    return axes;
  }
};

/// Multiplies along equal labels, and sums over the shared ones among `summed`.
Labelled multiply(const Labelled& a, const Labelled& b, const Ints& summed) {
  Ints batch;
  Ints contracted;
  Ints free;
  for (const int64_t label : a.labels) {
    const bool shared = contains(b.labels, label);
    (!shared ? free : contains(summed, label) ? contracted : batch).push_back(label);
  }
  for (const int64_t label : b.labels) {
    if (!contains(a.labels, label)) free.push_back(label);
  }
  const DotAxes axes{a.axes_of(contracted), b.axes_of(contracted), a.axes_of(batch),
                     b.axes_of(batch)};
  return {dot(a.value, b.value, axes), joined(batch, free)};
}

/// Each operand lacks the axes that its `absent` list names.
Value trilinear(Value a, Value b, Value c, const Ints& a_absent, const Ints& b_absent,
                const Ints& c_absent, const Ints& summed, int64_t unrolled) {
  require(a.dtype() == b.dtype() && a.dtype() == c.dtype(), "operands of one type");
  require_ordinary(a.dtype());
  const int64_t rank = a.rank() + std::ssize(a_absent);
  require(unrolled >= 0 && unrolled < rank, "an unrolled dim within the rank");
  const auto labelled = [&](Value x, const Ints& absent) {
    require(x.rank() + std::ssize(absent) == rank, "operands that expand to one rank");
    return Labelled{widen(x), other_axes(rank, absent)};
  };
  Ints summed_early = summed;
  std::erase_if(summed_early, [&](int64_t label) { return !contains(c_absent, label); });
  const Labelled pair = multiply(labelled(a, a_absent), labelled(b, b_absent), summed_early);
  const Labelled all = multiply(pair, labelled(c, c_absent), summed);
  const Ints kept = other_axes(rank, summed);
  require(std::ranges::is_permutation(all.labels, kept), "sums over shared axes only");
  return cast(transpose(all.value, all.axes_of(kept)), a.dtype());
}

const Register registered{
    {"mm", plain<matrix_matrix>},
    {"bmm", plain<batched>},
    {"mv", plain<matrix_vector>},
    {"dot", plain<vector_vector>},
    {"vdot", plain<conjugate_vector_vector>},
    {"addmm", added<matrix_matrix>},
    {"addmv", added<matrix_vector>},
    {"baddbmm", added<batched>},
    {"addbmm", added<summed_over_batch>},
    {"_addmm_activation", addmm_activation},
    {"addr", addr},
    {"_int_mm", int_mm},
    {"lazuli::mm_by_bytes", mm_by_bytes},
    {"linalg_cross", cross},
    {"_trilinear", trilinear},
};

}  // namespace
}  // namespace lazuli::lower
