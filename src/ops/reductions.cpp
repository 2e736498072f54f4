// Sums, products, moments and truth over axes.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

using Dims = std::optional<Ints>;

Value sum_dims(Value self, const Dims& dims, bool keep, std::optional<DType> dtype) {
  const Value x = cast(self, total_type(self, dtype));
  const Ints axes = reduction_axes(dims, x.rank());
  return is_bool(x.dtype()) ? any(x, axes, keep) : cast(sum(widen(x), axes, keep), x.dtype());
}

Value sum_all(Value self, std::optional<DType> dtype) { return sum_dims(self, {}, false, dtype); }

Value nansum(Value self, const Dims& dims, bool keep, std::optional<DType> dtype) {
  require(!is_complex(self.dtype()) && !is_complex(total_type(self, dtype)), "real numbers");
  return sum_dims(select(is_nan(self), 0, self), dims, keep, dtype);
}

Value mean_dims(Value self, const Dims& dims, bool keep, std::optional<DType> dtype) {
  const DType result = dtype.value_or(self.dtype());
  require(is_inexact(result), "floats or complex numbers");
  const Value x = cast(self, compute_type(result));
  return cast(mean(x, reduction_axes(dims, x.rank()), keep), result);
}

Value mean_all(Value self, std::optional<DType> dtype) { return mean_dims(self, {}, false, dtype); }

Value prod_dims(Value self, const Dims& dims, bool keep, std::optional<DType> dtype) {
  const Value x = cast(self, total_type(self, dtype));
  const Ints axes = reduction_axes(dims, x.rank());
  return is_bool(x.dtype()) ? all(x, axes, keep) : cast(prod(widen(x), axes, keep), x.dtype());
}

Value prod_dim(Value self, int64_t dim, bool keep, std::optional<DType> dtype) {
  return prod_dims(self, Ints{dim}, keep, dtype);
}

Value prod_all(Value self, std::optional<DType> dtype) { return prod_dims(self, {}, false, dtype); }

Value count_nonzero(Value self, const Ints& dims) {
  require_ordinary(self.dtype());
  return sum_dims(cast(self, DType::pred), dims, false, {});
}

Value trace(Value self) {
  require(self.rank() == 2 && !is_bool(self.dtype()), "a matrix of numbers");
  require_ordinary(self.dtype());
  const int64_t length = std::min(self.size(0), self.size(1));
  return sum_all(narrow(flatten(self), 0, 0, length, self.size(1) + 1), {});
}

Value logsumexp(Value self, const Ints& dims, bool keep) {
  require(!dims.empty() || self.rank() == 0, "dims that are named");
  const DType dtype = inexact_type(self.dtype());
  const Ints axes = reduction_axes(dims, self.rank());
  const Value x = widen(cast(self, dtype));
  const Value peak = max(real(x), axes);
  const Value shift = cast(select(is_finite(peak), peak, 0), x.dtype());
  const Value result = log(sum(exp(x - restore_axes(shift, axes)), axes)) + shift;
  return cast(keep ? restore_axes(result, axes) : result, dtype);
}

/// Measured from the first element, equal elements have no variance even if their mean is rounded.
Value from_first(Value x, const Ints& axes) {
  if (x.empty()) return x;
  Shape first = x.shape();
  for (const int64_t axis : axes) first[axis] = 1;
  return x - slice(x, Ints(x.rank(), 0), first, Ints(x.rank(), 1));
}

Value variance(Value x, const Ints& axes, double correction, bool keep) {
  const Value deviation = x - mean(x, axes, keep_dims);
  const Value squares = sum(real(deviation * conj(deviation)), axes, keep);
  const Value count = size_value(product(pick(x.shape(), axes)), squares.dtype());
  return squares / maximum(count - correction, 0);
}

enum class Spread : uint8_t { variance, deviation };

template <Spread kind>
Value spread(Value self, const Dims& dims, std::optional<double> correction, bool keep) {
  require(is_inexact(self.dtype()), "floats or complex numbers");
  const Ints axes = reduction_axes(dims, self.rank());
  const auto of = [&](Value x) { return variance(x, axes, correction.value_or(1), keep); };
  const Value plain = of(from_first(widen(self), axes));
  Value result = kind == Spread::deviation ? sqrt(plain) : plain;
  if (widen(self).dtype() == DType::f32 && !self.empty()) {
    // The CPU's squares are doubles. Where ours leave the range of a float, we scale and repeat.
    const Value one = constant(1, DType::f32);
    const Value scale = select(plain < 0x1p-100, 0x1p80, select(plain > 0x1p100, 0x1p-80, one));
    const auto rescaled = [&] {
      const Value found =
          of(from_first(widen(self), axes) * (keep ? scale : restore_axes(scale, axes)));
      return Values{kind == Spread::deviation ? sqrt(found) / scale : found / scale / scale};
    };
    result = conditional(any(ne(scale, 1), all_axes(scale)), rescaled,
                         [&] { return Values{result}; })[0];
  }
  return cast(result, real_type(self.dtype()));
}

template <Spread kind>
Values spread_and_mean(Value self, const Dims& dims, std::optional<double> correction, bool keep) {
  return {spread<kind>(self, dims, correction, keep), mean_dims(self, dims, keep, {})};
}

using Quantifier = Value (*)(Value, const Ints&, bool);

/// Unlike in other reductions, an empty list means no dims. Bytes stay bytes.
template <Quantifier quantify>
Value truth_dims(Value self, const Dims& dims, bool keep) {
  const Ints axes = dims && dims->empty() ? Ints{} : reduction_axes(dims, self.rank());
  return cast(quantify(self, axes, keep), self.dtype() == DType::u8 ? DType::u8 : DType::pred);
}

template <Quantifier quantify>
Value truth_dim(Value self, int64_t dim, bool keep) {
  return truth_dims<quantify>(self, Ints{dim}, keep);
}

template <Quantifier quantify>
Value truth_all(Value self) {
  return truth_dims<quantify>(self, {}, false);
}

const Register registered{
    {"sum", sum_all},
    {"sum.dim_IntList", sum_dims},
    {"nansum", nansum},
    {"mean", mean_all},
    {"mean.dim", mean_dims},
    {"prod", prod_all},
    {"prod.dim_int", prod_dim},
    {"count_nonzero.dim_IntList", count_nonzero},
    {"trace", trace},
    {"logsumexp", logsumexp},
    {"var.correction", spread<Spread::variance>},
    {"std.correction", spread<Spread::deviation>},
    {"var_mean.correction", spread_and_mean<Spread::variance>},
    {"std_mean.correction", spread_and_mean<Spread::deviation>},
    {"any", truth_all<any>},
    {"any.dim", truth_dim<any>},
    {"any.dims", truth_dims<any>},
    {"all", truth_all<all>},
    {"all.dim", truth_dim<all>},
    {"all.dims", truth_dims<all>},
};

}  // namespace
}  // namespace lazuli::lower
