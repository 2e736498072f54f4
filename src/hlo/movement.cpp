#include "hlo/movement.h"

#include <algorithm>
#include <utility>

#include "hlo/indexing.h"
#include "hlo/padded.h"

namespace lazuli::hlo {
namespace {

void require_axis(Value x, int64_t axis) {
  require(axis >= 0 && axis < x.rank(), "an axis within the rank");
}

/// The indices of a gather or scatter, side by side along a new last axis.
Value index_vectors(const Values& indices) {
  Shape shape;
  for (const Value& index : indices) {
    require(is_integer(index.dtype()), "integer indices");
    shape = broadcast_shapes(shape, index.shape());
  }
  const bool all_s32 =
      std::ranges::all_of(indices, [](Value index) { return index.dtype() == DType::s32; });
  Values columns;
  for (const Value& index : indices) {
    columns.push_back(broadcast_to(cast(index, all_s32 ? DType::s32 : DType::s64), shape));
  }
  return stack(std::move(columns), std::ssize(shape));
}

Shape gathered_shape(Value x, const Ints& axes, Value vectors) {
  return joined(pick(vectors.shape(), range(vectors.rank() - 1)),
                pick(x.shape(), other_axes(x.rank(), axes)));
}

Ints sorted(Ints axes) {
  std::ranges::sort(axes);
  return axes;
}

bool name_one_place(const Values& indices) {
  return std::ranges::all_of(indices, [](Value index) { return index.count() == 1; });
}

/// XLA makes a dynamic_slice of an access to one place. If `x` is a dynamic_slice too, it adds up
/// the two starts without clamping this one, and so reads what lies beside `x`.
Values moved_inside(Value x, const Ints& axes, Values indices) {
  for (size_t i = 0; i < axes.size(); ++i)
    indices[i] = clamp(cast(indices[i], DType::s64), 0, x.size(axes[i]) - 1);
  return indices;
}

Value emit_scatter(Value x, const Ints& axes, Value vectors, Value updates,
                   const Combiner& combine) {
  const int64_t batch_rank = vectors.rank() - 1;
  const std::string numbers =
      text("#stablehlo.scatter<update_window_dims = [", range(batch_rank, updates.rank()),
           "], inserted_window_dims = [", sorted(axes), "], scatter_dims_to_operand_dims = [", axes,
           "], index_vector_dim = ", batch_rank, '>');
  const Type element{x.dtype(), {}};
  Region body = region({element, element}, [&](const Values& pair) {
    return Values{combine ? combine(pair[0], pair[1]) : pair[1]};
  });
  return emit({.opcode = "stablehlo.scatter",
               .operands = {x, vectors, updates},
               .types = {x.type()},
               .attributes = {{"scatter_dimension_numbers", numbers}},
               .regions = {std::move(body)},
               .meaning = Indexing{axes}})[0];
}

}  // namespace

Value reshape(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(x.count() == product(shape), "as many elements as the new shape has");
  if (is_open(shape)) return reflow(x, shape);
  const Instruction& source = x.instruction();
  if (source.opcode == "stablehlo.reshape") return reshape(source.operands[0], shape);
  return emit("stablehlo.reshape", {x}, {x.dtype(), shape});
}

Value unsqueeze(Value x, int64_t axis) {
  require(axis >= 0 && axis <= x.rank(), "an axis within the rank");
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value squeeze(Value x, const Ints& axes) {
  return reshape(x, pick(x.shape(), other_axes(x.rank(), axes)));
}

Value transpose(Value x, const Ints& permutation) {
  require(other_axes(x.rank(), permutation).empty(), "a permutation of all axes");
  if (std::ranges::is_sorted(permutation)) return x;
  const Instruction& source = x.instruction();
  if (source.opcode == "stablehlo.transpose") {
    return transpose(source.operands[0], pick(source.ints("permutation"), permutation));
  }
  if (source.opcode == "stablehlo.broadcast_in_dim") {
    const Ints axes = pick(inverse(permutation), source.ints("broadcast_dimensions"));
    if (std::ranges::is_sorted(axes)) {
      return broadcast_in_dim(source.operands[0], pick(x.shape(), permutation), axes);
    }
  }
  return emit("stablehlo.transpose", {x}, {x.dtype(), pick(x.shape(), permutation)},
              {{"permutation", permutation}});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  require_axis(x, to);
  Ints permutation = other_axes(x.rank(), {from});
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Value swap_axes(Value x, int64_t a, int64_t b) {
  require_axis(x, a);
  require_axis(x, b);
  Ints permutation = range(x.rank());
  std::swap(permutation[a], permutation[b]);
  return transpose(x, permutation);
}

Value broadcast_to(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  require(x.rank() <= std::ssize(shape), "no more axes than the target has");
  return broadcast_in_dim(x, shape, range(std::ssize(shape) - x.rank(), std::ssize(shape)));
}

Value broadcast_in_dim(Value x, const Shape& shape, const Ints& axes) {
  require(std::ssize(axes) == x.rank(), "a place for each axis");
  for (int64_t i = 0; i < x.rank(); ++i) {
    require(x.dim(i) == 1 || x.dim(i) == shape.at(axes[i]), "shapes that broadcast");
  }
  if (x.shape() == shape && std::ranges::is_sorted(axes)) return x;
  const Instruction& source = x.instruction();
  if (source.opcode == "stablehlo.broadcast_in_dim") {
    return broadcast_in_dim(source.operands[0], shape,
                            pick(axes, source.ints("broadcast_dimensions")));
  }
  return emit("stablehlo.broadcast_in_dim", {x}, {x.dtype(), shape},
              {{"broadcast_dimensions", axes}});
}

Value narrow(Value x, int64_t axis, int64_t start, Dim length, int64_t step) {
  require_axis(x, axis);
  Ints starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  starts[axis] = start;
  steps[axis] = step;
  return slice(x, starts, with_dim(x.shape(), axis, length), steps);
}

Value take(Value x, int64_t axis, int64_t index) {
  return squeeze(narrow(x, axis, index, 1), {axis});
}

Value slice(Value x, const Ints& starts, const Shape& lengths, const Ints& steps) {
  require(std::ssize(lengths) == x.rank(), "a length for each axis");
  if (product(lengths) == 0) return full(lengths, 0, x.dtype());
  if (is_open(x) || is_open(lengths)) return padded::slice(x, starts, lengths, steps);
  Ints limits(x.rank());
  for (int64_t i = 0; i < x.rank(); ++i) {
    limits[i] = starts.at(i) + (lengths[i].bound() - 1) * steps.at(i) + 1;
    require(starts[i] >= 0 && steps[i] > 0 && limits[i] <= x.dim(i).bound(), "a slice inside");
  }
  if (lengths == x.shape()) return x;
  return emit("stablehlo.slice", {x}, {x.dtype(), lengths},
              {{"start_indices", starts}, {"limit_indices", limits}, {"strides", steps}});
}

Value dynamic_slice(Value x, const Values& starts, const Shape& lengths) {
  require(std::ssize(starts) == x.rank() && starts.size() == lengths.size(), "a start per axis");
  if (lengths == x.shape()) return x;
  return emit("stablehlo.dynamic_slice", joined({x}, starts), {x.dtype(), lengths},
              {{"slice_sizes", bounds(lengths)}});
}

Value dynamic_update_slice(Value x, Value update, const Values& starts) {
  require(std::ssize(starts) == x.rank() && update.rank() == x.rank(), "a start per axis");
  require(update.dtype() == x.dtype(), "operands of one type");
  if (update.shape() == x.shape()) return update;
  if (update.empty()) return x;
  return emit("stablehlo.dynamic_update_slice", joined({x, update}, starts), x.type());
}

Value pad(Value x, const Term& filler, const Ints& low, const Ints& high, Ints interior) {
  interior.resize(x.rank());
  if (is_open(x)) return padded::pad(x, filler, low, high, interior);
  Shape shape = x.shape();
  bool changes = false;
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (low.at(i) == 0 && high.at(i) == 0 && interior[i] == 0) continue;
    shape[i] = x.size(i) + low[i] + high.at(i) + std::max<int64_t>(x.size(i) - 1, 0) * interior[i];
    changes = true;
  }
  if (!changes) return x;
  const Value scalar =
      filler.value.defined() ? cast(filler.value, x.dtype()) : constant(filler.literal, x.dtype());
  return emit(
      "stablehlo.pad", {x, scalar}, {x.dtype(), shape},
      {{"edge_padding_low", low}, {"edge_padding_high", high}, {"interior_padding", interior}});
}

Value pad_axis(Value x, const Term& filler, int64_t axis, int64_t low, int64_t high,
               int64_t interior) {
  require_axis(x, axis);
  const auto only_on_axis = [&](int64_t amount) {
    Ints amounts(x.rank(), 0);
    amounts[axis] = amount;
    return amounts;
  };
  return pad(x, filler, only_on_axis(low), only_on_axis(high), only_on_axis(interior));
}

Value concat(const Values& parts, int64_t axis) {
  require(!parts.empty(), "something to concatenate");
  require_axis(parts[0], axis);
  if (parts.size() == 1) return parts[0];
  Dim length = 0;
  for (const Value& part : parts) {
    require(part.type() == Type{parts[0].dtype(), with_dim(parts[0].shape(), axis, part.dim(axis))},
            "parts that differ only along the axis");
    length = length + part.dim(axis);
  }
  if (is_open(parts)) return padded::concat(parts, axis, length);
  return emit("stablehlo.concatenate", parts,
              {parts[0].dtype(), with_dim(parts[0].shape(), axis, length)}, {{"dimension", axis}});
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}

Value reverse(Value x, const Ints& axes) {
  if (std::ssize(other_axes(x.rank(), axes)) == x.rank()) return x;
  if (is_open(x)) return padded::reverse(x, axes);
  return emit("stablehlo.reverse", {x}, x.type(), {{"dimensions", axes}});
}

Value gather(Value x, const Ints& axes, const Values& indices) {
  require(!axes.empty() && axes.size() == indices.size(), "an index for each axis");
  if (is_open(x) || is_open(indices)) return padded::gather(x, axes, indices);
  Value vectors = index_vectors(indices);
  const Shape shape = gathered_shape(x, axes, vectors);
  if (x.empty() || product(shape) == 0) return full(shape, 0, x.dtype());
  if (name_one_place(indices)) vectors = index_vectors(moved_inside(x, axes, indices));
  Ints slice_sizes = bounds(x.shape());
  for (const int64_t axis : axes) slice_sizes[axis] = 1;
  const int64_t batch_rank = vectors.rank() - 1;
  const std::string numbers =
      text("#stablehlo.gather<offset_dims = [", range(batch_rank, std::ssize(shape)),
           "], collapsed_slice_dims = [", sorted(axes), "], start_index_map = [", axes,
           "], index_vector_dim = ", batch_rank, '>');
  return emit({.opcode = "stablehlo.gather",
               .operands = {x, vectors},
               .types = {{x.dtype(), shape}},
               .attributes = {{"dimension_numbers", numbers}, {"slice_sizes", slice_sizes}},
               .meaning = Indexing{axes}})[0];
}

Value scatter(Value x, const Ints& axes, const Values& indices, Value updates,
              const Combiner& combine) {
  require(!axes.empty() && axes.size() == indices.size(), "an index for each axis");
  require(updates.weak() || updates.dtype() == x.dtype(), "operands of one type");
  if (is_open(x) || is_open(indices)) return padded::scatter(x, axes, indices, updates, combine);
  const Value vectors = index_vectors(indices);
  updates = broadcast_to(cast(updates, x.dtype()), gathered_shape(x, axes, vectors));
  if (x.empty() || updates.empty()) return x;
  if (!name_one_place(indices)) return emit_scatter(x, axes, vectors, updates, combine);
  const Values inside = moved_inside(x, axes, indices);
  Value is_inside = constant(true, DType::pred);
  for (size_t i = 0; i < axes.size(); ++i)
    is_inside = is_inside & reshape(eq(inside[i], cast(indices[i], DType::s64)), {});
  return select(is_inside, emit_scatter(x, axes, index_vectors(inside), updates, combine), x);
}

}  // namespace lazuli::hlo
