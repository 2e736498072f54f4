// `x[indices]` and `x[indices] = values`, and their relatives that treat `x` as flat.
#include <algorithm>

#include "ops/indices.h"

namespace lazuli::lower {
namespace {

bool is_mask(Value index) {
  return index.defined() && (is_bool(index.dtype()) || index.dtype() == DType::u8);
}

/// A list of integer indices, in which None stands for a whole axis.
struct Subscripts {
  Subscripts(Value self, const Tensors& indices) {
    require(std::ssize(indices) <= self.rank(), "no more indices than dims");
    for (int64_t axis = 0; axis < std::ssize(indices); ++axis) {
      if (!indices[axis].defined()) continue;
      require(is_index_type(indices[axis].dtype()), "s64 or s32 indices");
      axes.push_back(axis);
      given.push_back(indices[axis]);
      shape = broadcast_shapes(shape, indices[axis].shape());
    }
    require(!axes.empty(), "an index");
    require(product(pick(self.shape(), axes)) != 0 || product(shape) == 0, "elements to index");
    rest = other_axes(self.rank(), axes);
    // The indices' axes replace the axes that they index if those are adjacent, and lead otherwise.
    before = axes.back() - axes.front() + 1 == std::ssize(axes) ? axes.front() : 0;
    const int64_t rank = std::ssize(shape);
    order = joined(joined(range(rank, rank + before), range(rank)),
                   range(rank + before, rank + std::ssize(rest)));
    gathered = joined(shape, pick(self.shape(), rest));
    for (size_t i = 0; i < axes.size(); ++i) {
      const bool unused = product(gathered) == 0;
      wrapped.push_back(unused ? given[i] : wrapped_index(given[i], self.dim(axes[i]), axes[i]));
    }
  }

  Ints axes, rest;
  Tensors given;
  Values wrapped;
  Shape shape;     // that the indices broadcast to
  Shape gathered;  // of what `gather` gives
  Ints order;      // transposes that into PyTorch's result
  int64_t before;  // how many axes of the result precede those of the indices
};

/// Those of `index` reshaped to the result's rank, in which an axis of size 1 has a stride too.
Ints reshaped_strides(const Tensor& index, Value result, const Subscripts& at) {
  const int64_t end = at.before + std::ssize(at.shape);
  const Ints sizes = bounds(result.shape());
  Ints strides(result.rank(), 0);
  const bool ends_broadcast = index.rank() == 0 || index.shape().back() != at.shape.back();
  int64_t spanned = ends_broadcast ? 0 : index.strides().back();
  for (int64_t axis = result.rank() - 1; axis >= 0; --axis) {
    const int64_t own = axis - (end - index.rank());
    if (sizes[axis] == 1) {
      strides[axis] = spanned;
    } else if (at.before <= axis && axis < end) {
      strides[axis] = own >= 0 && index.dim(own) != 1 ? index.strides()[own] : 0;
      spanned = strides[axis] * sizes[axis];
    }
  }
  return strides;
}

/// The CPU runs over `self` and the indices as over the operands of an elementwise op.
Tensor in_indexed_order(Value result, const Tensor& self, const Subscripts& at) {
  const int64_t rank = std::ssize(at.shape);
  Tensors operands{{result, pick(joined(Ints(rank, 0), pick(self.strides(), at.rest)), at.order)}};
  for (const Tensor& index : at.given) {
    operands.emplace_back(result, reshaped_strides(index, result, at));
  }
  return like_operands(result, operands);
}

Tensor index(const Tensor& self, const Tensors& indices) {
  const Subscripts at(self, indices);
  return in_indexed_order(transpose(gather(self, at.axes, at.wrapped), at.order), self, at);
}

/// `self[:, mask] = values`, for a mask that starts at axis `first`. It needs no count on the host.
Value put_by_mask(Value self, int64_t first, Value mask, Value values, bool adds) {
  const int64_t end = first + mask.rank();
  require(is_bool(mask.dtype()) && mask.rank() > 0 && end <= self.rank() &&
              mask.shape() == pick(self.shape(), range(first, end)),
          "a boolean mask with the shape of the dims that it covers");
  const Shape rows = joined(joined(pick(self.shape(), range(first)), {mask.count()}),
                            pick(self.shape(), range(end, self.rank())));
  require(values.rank() <= std::ssize(rows), "values that broadcast");
  values = reshape(values, joined(Shape(std::ssize(rows) - values.rank(), 1), values.shape()));
  mask = flatten(mask);
  if (values.dim(first) != 1) {
    const Value count = sum(cast(mask, DType::s64), {0});
    const Value given = size_value(values.dim(first), DType::s64);
    check(eq(count, given), Raises::runtime_error,
          "shape mismatch: {} values cannot be broadcast to the {} places that the mask selects",
          {given, count});
    values = move_axis(gather(values, {first}, {running_count(mask) - 1}), 0, first);
  }
  const Value old = reshape(self, rows);
  values = broadcast_to(values, rows);
  if (adds) values = accumulate(old, values);
  return reshape(select(broadcast_in_dim(mask, rows, {first}), values, old), self.shape());
}

/// Sums of 16-bit floats are rounded once.
Value store(Value self, const Ints& axes, const Values& indices, Value values, bool adds) {
  if (!adds) return scatter(self, axes, indices, values);
  return cast(scatter(widen(self), axes, indices, widen(values), accumulate), self.dtype());
}

Tensor index_put(const Tensor& self, const Tensors& indices, Value values, bool adds) {
  require_ordinary(self.dtype());
  require(values.dtype() == self.dtype() && std::ssize(indices) <= self.rank(), "fitting operands");
  const auto mask = std::ranges::find_if(indices, is_mask);
  if (mask != indices.end() && std::ranges::count_if(indices, &Value::defined) == 1) {
    require(std::ssize(indices) + mask->rank() - 1 <= self.rank(), "no more indices than dims");
    return preserving(put_by_mask(self, mask - indices.begin(), *mask, values, adds), self);
  }
  const Subscripts at(self, indices);
  values = transpose(broadcast_to(values, pick(at.gathered, at.order)), inverse(at.order));
  return preserving(store(self, at.axes, at.wrapped, values, adds), self);
}

Value flat_index(Value self, Value index) {
  require_ordinary(self.dtype());
  require(index.dtype() == DType::s64 && (!self.empty() || index.empty()), "s64 indices into data");
  return wrapped_index(index, self.count(), 0);
}

Value take_flat(Value self, Value index) {
  return gather(flatten(self), {0}, {flat_index(self, index)});
}

Tensor put_flat(const Tensor& self, Value index, Value source, bool adds) {
  require(source.dtype() == self.dtype() && source.count() == index.count(), "a value per index");
  const Value flat =
      store(flatten(self), {0}, {flat_index(self, flatten(index))}, flatten(source), adds);
  return preserving(reshape(flat, self.shape()), self);
}

Value masked_scatter(Value self, Value mask, Value source) {
  require(is_bool(mask.dtype()) && source.dtype() == self.dtype(), "a mask and a fitting source");
  require_ordinary(self.dtype());
  const Shape shape = broadcast_shapes(self.shape(), mask.shape());
  mask = broadcast_to(mask, shape);
  const Value counts = running_count(flatten(mask));
  check(counts <= size_value(source.count(), DType::s64), Raises::runtime_error,
        "Number of elements of source < number of ones in mask");
  return select(mask, reshape(gather(flatten(source), {0}, {counts - 1}), shape), self);
}

/// The elements of `x` where `mask` is true, followed by `filler`s; both are vectors.
Value compacted(Value x, Value mask, Dim length, Literal filler) {
  const Value places = select(mask, running_count(mask) - 1, -1);
  return scatter(full({length}, filler, x.dtype()), {0}, {places}, x);
}

Value masked_scatter_backward(Value grad, Value mask, const Shape& source) {
  require(is_bool(mask.dtype()), "a boolean mask");
  const Value chosen = flatten(broadcast_to(mask, grad.shape()));
  return reshape(compacted(flatten(grad), chosen, product(source), 0), source);
}

Value nonzero_static(Value self, Dim length, int64_t filler) {
  require_ordinary(self.dtype());
  if (self.rank() == 0 || self.empty()) return full({length, self.rank()}, filler, DType::s64);
  const Value mask = flatten(cast(self, DType::pred));
  const Value positions = compacted(iota(mask.shape(), 0), mask, length, -1);
  Values columns(self.rank());
  Value rest = positions;
  for (int64_t axis = self.rank() - 1; axis >= 0; --axis) {
    const Value size = size_value(self.dim(axis), DType::s64);
    columns[axis] = select(positions < 0, filler, axis == 0 ? rest : rest % size);
    rest = rest / size;
  }
  return stack(columns, 1);
}

/// Which element each place of the result repeats.
Value repeat_interleave(Value repeats, Dim length) {
  require(repeats.rank() == 1 && is_index_type(repeats.dtype()), "a vector of s64 or s32");
  if (repeats.empty()) return repeats;
  const Value wide = cast(repeats, DType::s64);
  check(wide >= 0, Raises::runtime_error, "repeats can not be negative");
  const Value total = sum(wide, {0});
  const Value given = size_value(length, DType::s64);
  check(eq(total, given), Raises::runtime_error, "output_size is {}, but the repeats add up to {}",
        {given, total});
  return cast(segment_numbers(cumsum(wide, 0) - wide, length), repeats.dtype());
}

const Register registered{
    {"index.Tensor", index},
    {"index_put", index_put},
    {"_index_put_impl", index_put},
    {"take", take_flat},
    {"put", put_flat},
    {"masked_scatter", masked_scatter},
    {"masked_scatter_backward", masked_scatter_backward},
    {"nonzero_static", nonzero_static},
    {"repeat_interleave.Tensor", repeat_interleave},
};

}  // namespace
}  // namespace lazuli::lower
