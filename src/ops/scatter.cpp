// Reading and writing along one axis: element by element (`gather`, `scatter*`), or slice by slice
// (`index_*`).
#include "ops/indices.h"

namespace lazuli::lower {
namespace {

/// Writes updates into an array at places that it has been told, joining them with the combiner.
using Writer = std::function<Value(Value, Value, const Combiner&)>;

Value multiply(Value a, Value b) { return is_bool(a.dtype()) ? a & b : a * b; }

Value floor_divide(Value total, Value count) {
  const Value quotient = total / count;
  return select(quotient * count > total, quotient - 1, quotient);
}

/// Joins the updates to `self` as the `reduce` argument of `scatter_reduce` says.
Value write_reduced(const Writer& write, Value self, Value updates, const std::string& how,
                    bool include_self) {
  const DType dtype = compute_type(self.dtype());
  const auto join = [&](Literal identity, const Combiner& combine) {
    Value x = widen(self);
    if (!include_self) x = write(x, constant(identity, dtype), {});
    return write(x, widen(updates), combine);
  };
  if (how == "sum") return cast(join(0, accumulate), self.dtype());
  if (how == "prod") return cast(join(1, multiply), self.dtype());
  if (how == "mean") {
    const Value counts =
        write(full(self.shape(), include_self, DType::s32), constant(1, DType::s32), accumulate);
    const Value count = cast(maximum(counts, 1), dtype);
    const Value total = join(0, accumulate);
    return cast(is_inexact(dtype) ? total / count : floor_divide(total, count), self.dtype());
  }
  require(!is_complex(dtype), "a type with an order");
  if (how == "amax" || how == "max") return cast(join(lowest(dtype), maximum), self.dtype());
  require(how == "amin" || how == "min", "a known reduction");
  return cast(join(highest(dtype), minimum), self.dtype());
}

bool fits_inside(Value small, Value large, int64_t except_axis = -1) {
  if (small.rank() != large.rank()) return false;
  for (int64_t i = 0; i < small.rank(); ++i) {
    if (i != except_axis && small.dim(i) != large.dim(i) && small.size(i) > large.size(i)) {
      return false;
    }
  }
  return true;
}

/// The index of `gather` or `scatter`, checked against `x`.
Tensor element_index(Value x, int64_t axis, const Tensor& given) {
  const Tensor index = given.rank() == 0 ? Tensor(at_least_1d(given)) : given;
  require_ordinary(x.dtype());
  require(fits_inside(index, x, axis), "an index that fits inside the tensor");
  checked_index(index, x.dim(axis), axis, Raises::runtime_error);
  return index;
}

Value gather_elements(Value self, int64_t dim, const Tensor& index) {
  const int64_t axis = wrap_axis(dim, self.rank());
  if (index.empty()) return full(index.shape(), 0, self.dtype());
  const Value x = at_least_1d(self);
  return reshape(take_along(x, axis, element_index(x, axis, index)), index.shape());
}

/// An empty `how` overwrites.
Value scatter_elements(Value self, int64_t dim, const Tensor& given, Value source,
                       const std::string& how, bool include_self) {
  const int64_t axis = wrap_axis(dim, self.rank());
  require(source.dtype() == self.dtype(), "operands of one type");
  const Value x = at_least_1d(self);
  Writer write = [](Value into, Value, const Combiner&) { return into; };
  if (!given.empty()) {
    const Tensor index = element_index(x, axis, given);
    source = at_least_1d(source);
    require(fits_inside(index, source), "an index that fits inside the source");
    source = slice(source, Ints(x.rank(), 0), index.shape(), Ints(x.rank(), 1));
    write = [=](Value into, Value updates, const Combiner& combine) {
      return put_along(into, axis, index, updates, combine);
    };
  }
  return reshape(
      how.empty() ? write(x, source, {}) : write_reduced(write, x, source, how, include_self),
      self.shape());
}

Value scatter_source(Value self, int64_t dim, const Tensor& index, Value source) {
  return scatter_elements(self, dim, index, source, "", true);
}

Value scatter_add(Value self, int64_t dim, const Tensor& index, Value source) {
  return scatter_elements(self, dim, index, source, "sum", true);
}

Value scatter_reduce(Value self, int64_t dim, const Tensor& index, Value source,
                     const std::string& how, bool include_self) {
  require(!how.empty(), "a known reduction");
  return scatter_elements(self, dim, index, source, how, include_self);
}

Value scatter_source_with(Value self, int64_t dim, const Tensor& index, Value source,
                          const std::string& how) {
  require(how == "add" || how == "multiply", "a known reduction");
  return scatter_elements(self, dim, index, source, how == "add" ? "sum" : "prod", true);
}

Value source_of(Value number, Value self, Value index) {
  return broadcast_to(checked_cast(number, self.dtype()), index.shape());
}

Value scatter_number(Value self, int64_t dim, const Tensor& index, Value number) {
  return scatter_source(self, dim, index, source_of(number, self, index));
}

Value scatter_number_with(Value self, int64_t dim, const Tensor& index, Value number,
                          const std::string& how) {
  return scatter_source_with(self, dim, index, source_of(number, self, index), how);
}

Value index_vector(Value index) {
  require(index.rank() <= 1 && is_index_type(index.dtype()), "a vector of s64 or s32 indices");
  return at_least_1d(index);
}

Value index_select(Value self, int64_t dim, Value given) {
  const int64_t axis = wrap_axis(dim, self.rank());
  const Value x = at_least_1d(self);
  const Value index = index_vector(given);
  if (self.rank() <= 1) require_ordinary(self.dtype());
  require(self.rank() > 0 || index.count() == 1, "one index for a 0-d tensor");
  require(x.dim(axis) != 0 || index.empty(), "elements to index");
  // The CPU has a kernel for dim 1 and a check for empty matrices, which raise differently.
  const bool special = axis == 1 || self.empty();
  if (!special && self.rank() > 1 && is_open(self.shape())) {
    const Value is_empty = eq(size_value(self.count(), DType::s64), 0);
    checked_index(select(is_empty, index, 0), x.dim(axis), axis, Raises::runtime_error);
  }
  checked_index(index, x.dim(axis), axis, special ? Raises::runtime_error : Raises::index_error);
  const Value result = move_axis(gather(x, {axis}, {index}), 0, axis);
  return self.rank() == 0 ? reshape(result, {}) : result;
}

/// Runs `write` on `self` and `source` for the `index_*` ops, which pair each index with a slice.
/// Without `raises`, the indices go unchecked, as the CPU leaves them for some empty tensors.
Value write_slices(Value self, int64_t axis, Value given, Value source,
                   std::optional<Raises> raises,
                   const std::function<Value(const Writer&, Value, Value)>& join) {
  require_ordinary(self.dtype());
  const Value x = at_least_1d(self);
  const Value index = index_vector(given);
  require(at_least_1d(source).type() == Type{x.dtype(), with_dim(x.shape(), axis, index.count())},
          "a slice of the source for each index");
  if (raises) checked_index(index, x.dim(axis), axis, *raises);
  const Writer write = [&](Value into, Value updates, const Combiner& combine) {
    return scatter(into, {axis}, {index}, updates, combine);
  };
  return reshape(join(write, x, move_axis(at_least_1d(source), axis, 0)), self.shape());
}

Value index_copy(Value self, int64_t dim, Value index, Value source) {
  require(index.dtype() == DType::s64, "s64 indices");
  require(!self.empty() || source.empty(), "elements to write to");
  return write_slices(self, wrap_axis(dim, self.rank()), index, source,
                      self.empty() ? std::nullopt : std::optional(Raises::index_error),
                      [](const Writer& write, Value x, Value rows) { return write(x, rows, {}); });
}

Value index_add(Value self, int64_t dim, Value index, Value source, Value alpha) {
  const int64_t axis = wrap_axis(dim, self.rank());
  require(source.rank() == self.rank(), "a source of the same rank");
  // The CPU hands these calls to `scatter_add`, which raises differently.
  const bool as_scatter = self.rank() > 1 && (axis == 0 || axis == self.rank() - 1) &&
                          index.dtype() == DType::s64 && alpha.is_constant(1);
  const Raises raises = as_scatter ? Raises::runtime_error : Raises::index_error;
  return write_slices(self, axis, index, source,
                      self.rank() > 1 && self.empty() ? std::nullopt : std::optional(raises),
                      [&](const Writer& write, Value x, Value rows) {
                        rows = widen(rows);
                        if (!alpha.is_constant(1)) {
                          rows = multiply(rows, checked_cast(alpha, rows.dtype()));
                        }
                        return write_reduced(write, x, rows, "sum", true);
                      });
}

Value index_reduce(Value self, int64_t dim, Value index, Value source, const std::string& how,
                   bool include_self) {
  require(how == "prod" || how == "mean" || how == "amax" || how == "amin", "a known reduction");
  require(source.rank() == self.rank(), "a source of the same rank");
  require(is_integer(self.dtype()) || is_floating(self.dtype()), "real numbers");
  return write_slices(self, wrap_axis(dim, self.rank()), index, source, Raises::index_error,
                      [&](const Writer& write, Value x, Value rows) {
                        return write_reduced(write, x, rows, how, include_self);
                      });
}

Tensor index_fill(const Tensor& self, int64_t dim, Value index, Value number) {
  require_ordinary(self.dtype());
  require(index.dtype() == DType::s64 && number.rank() == 0, "s64 indices and a 0-d value");
  require(is_complex(self.dtype()) || !is_complex(number.dtype()), "a real value for real numbers");
  const int64_t axis = wrap_axis(dim, self.rank());
  const Value x = at_least_1d(self);
  const Value given = index_vector(index);
  const bool fills_nothing = product(with_dim(x.shape(), axis, given.count())) == 0;
  require(!x.empty() || fills_nothing, "elements to fill");
  const Value places = fills_nothing ? given : wrapped_index(given, x.dim(axis), axis);
  const Value filled = scatter(x, {axis}, {places}, checked_cast(number, x.dtype()));
  return preserving(reshape(filled, self.shape()), self);
}

const Register registered{
    {"gather", gather_elements},
    {"scatter.src", scatter_source},
    {"scatter.value", scatter_number},
    {"scatter.reduce", scatter_source_with},
    {"scatter.value_reduce", scatter_number_with},
    {"scatter_add", scatter_add},
    {"scatter_reduce.two", scatter_reduce},
    {"index_select", index_select},
    {"index_copy", index_copy},
    {"index_add", index_add},
    {"index_reduce", index_reduce},
    {"index_fill.int_Scalar", index_fill},
    {"index_fill.int_Tensor", index_fill},
};

}  // namespace
}  // namespace lazuli::lower
