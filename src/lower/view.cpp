#include "lower/view.h"

#include <numeric>
#include <optional>

#include "hlo/movement.h"

namespace lazuli::lower {
namespace {

/// The axes of a view that reach distinct elements, from the largest stride to the smallest.
struct Walk {
  Ints sizes, strides;
};

/// A view as a strided slice of the storage, once that is reshaped to `grid`.
struct Box {
  Ints grid, units, starts, lengths, steps;
  bool merged = false;

  Ints extents() const {
    Ints spans(lengths.size());
    for (size_t i = 0; i < spans.size(); ++i) spans[i] = (lengths[i] - 1) * steps[i] + 1;
    return spans;
  }
};

/// The view's sizes, with 1 where it repeats one element.
Ints distinct_sizes(const View& view) {
  Ints sizes = view.sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (view.strides[i] == 0) sizes[i] = 1;
  }
  return sizes;
}

Walk walk_of(const View& view, bool merge_neighbours) {
  Walk walk;
  for (const int64_t axis : memory_order(view.strides)) {
    const int64_t size = view.sizes[axis];
    const int64_t stride = view.strides[axis];
    if (size == 1 || stride == 0) continue;
    if (merge_neighbours && !walk.sizes.empty() && walk.strides.back() == size * stride) {
      walk.sizes.back() *= size;
      walk.strides.back() = stride;
    } else {
      walk.sizes.push_back(size);
      walk.strides.push_back(stride);
    }
  }
  return walk;
}

/// Each axis of the grid counts in the largest unit that divides the view's stride and the unit
/// before. That fails where the view's elements carry over from one axis into the next.
std::optional<Box> fit_box(int64_t storage_size, const Walk& walk, int64_t offset) {
  Box box;
  int64_t outer = storage_size;
  const auto add_axis = [&](int64_t length, int64_t stride) {
    const int64_t unit = std::gcd(stride, outer);
    box.grid.push_back(outer / unit);
    box.units.push_back(unit);
    box.starts.push_back(offset % outer / unit);
    box.lengths.push_back(length);
    box.steps.push_back(stride / unit);
    outer = unit;
    return box.starts.back() + (length - 1) * box.steps.back() < box.grid.back();
  };
  for (size_t i = 0; i < walk.sizes.size(); ++i) {
    if (!add_axis(walk.sizes[i], walk.strides[i])) return std::nullopt;
  }
  if (outer > 1) add_axis(1, 1);
  return box;
}

std::optional<Box> find_box(int64_t storage_size, const View& view, int64_t offset) {
  std::optional<Box> box = fit_box(storage_size, walk_of(view, false), offset);
  if (box) return box;
  box = fit_box(storage_size, walk_of(view, true), offset);
  if (box) box->merged = true;
  return box;
}

Values start_values(const Box& box, const Offset& offset) {
  Values starts;
  const Ints extents = box.extents();
  for (size_t i = 0; i < box.grid.size(); ++i) {
    const bool moves = offset.moving.defined() && extents[i] < box.grid[i];
    starts.push_back(moves ? offset.moving / box.units[i] % box.grid[i]
                           : constant(box.starts[i], DType::s64));
  }
  return starts;
}

/// The position in the storage of each element of the walk.
Value addresses(const Walk& walk, const Offset& offset) {
  Value positions = offset.moving.defined() ? offset.moving : constant(offset.now, DType::s64);
  for (int64_t axis = 0; axis < std::ssize(walk.sizes); ++axis) {
    positions = positions + iota(shape_of(walk.sizes), axis) * walk.strides[axis];
  }
  return positions;
}

Value read_box(Value grid, const Box& box, const Offset& offset) {
  if (!offset.moving.defined()) return slice(grid, box.starts, shape_of(box.lengths), box.steps);
  return slice(dynamic_slice(grid, start_values(box, offset), shape_of(box.extents())),
               Ints(box.grid.size(), 0), shape_of(box.lengths), box.steps);
}

Value write_box(Value grid, const Box& box, const Offset& offset, Value contents) {
  const Values starts = start_values(box, offset);
  if (box.extents() != box.lengths) {
    const Ints none(box.grid.size(), 0);
    Ints gaps = box.steps;
    for (int64_t& gap : gaps) --gap;
    const Value written = pad(full(contents.shape(), true, DType::pred), false, none, none, gaps);
    contents = select(written, pad(contents, 0, none, none, gaps),
                      dynamic_slice(grid, starts, written.shape()));
  }
  return dynamic_update_slice(grid, contents, starts);
}

/// The same bytes as a vector of another type. Bytes that make no whole element are dropped.
Value reinterpret(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  x = flatten(x);
  if (is_complex(x.dtype())) return reinterpret(stack({real(x), imag(x)}, 1), dtype);
  if (is_bool(x.dtype())) return reinterpret(cast(x, DType::u8), dtype);
  if (is_bool(dtype)) return cast(reinterpret(x, DType::u8), dtype);
  if (is_complex(dtype)) x = flatten(reinterpret(x, real_type(dtype)));
  const int64_t group = byte_size(dtype) / byte_size(x.dtype());
  if (group > 1)
    x = reshape(narrow(x, 0, 0, x.size(0) / group * group), {x.size(0) / group, group});
  return is_complex(dtype) ? complex(take(x, 1, 0), take(x, 1, 1)) : flatten(bitcast(x, dtype));
}

/// Undoes `reinterpret(storage, ...)` for its changed result.
Value restore(Value changed, Value storage) {
  Value elements = reinterpret(changed, storage.dtype());
  const int64_t kept = elements.count().fixed();
  const int64_t dropped = storage.count().fixed() - kept;
  if (dropped > 0)
    elements = concat({flatten(elements), narrow(flatten(storage), 0, kept, dropped)}, 0);
  return reshape(elements, storage.shape());
}

Value with_sign_bits(Value x, const View& view) {
  if (view.conjugate) x = conj(x);
  return view.negative ? -x : x;
}

}  // namespace

Value read_view(Value storage, const View& view, const Offset& offset) {
  if (product(view.sizes) == 0) return full(shape_of(view.sizes), 0, view.dtype);
  const Value elements = reinterpret(storage, view.dtype);
  const std::optional<Box> box = find_box(elements.count().fixed(), view, offset.now);
  const Value walked =
      box ? read_box(reshape(elements, shape_of(box->grid)), *box, offset)
          : gather(flatten(elements), {0}, {addresses(walk_of(view, true), offset)});
  const Ints order = memory_order(view.strides);
  const Value distinct =
      transpose(reshape(walked, shape_of(pick(distinct_sizes(view), order))), inverse(order));
  return broadcast_to(with_sign_bits(distinct, view), shape_of(view.sizes));
}

Value write_view(Value storage, const View& view, const Offset& offset, Value contents) {
  if (contents.empty()) return storage;
  const size_t rank = view.sizes.size();
  const Value distinct =
      slice(contents, Ints(rank, 0), shape_of(distinct_sizes(view)), Ints(rank, 1));
  const Value walked = transpose(with_sign_bits(distinct, view), memory_order(view.strides));
  const Value elements = reinterpret(storage, view.dtype);
  if (const std::optional<Box> box = find_box(elements.count().fixed(), view, offset.now)) {
    return restore(write_box(reshape(elements, shape_of(box->grid)), *box, offset,
                             reshape(walked, shape_of(box->lengths))),
                   storage);
  }
  const Value positions = addresses(walk_of(view, true), offset);
  return restore(scatter(flatten(elements), {0}, {positions}, reshape(walked, positions.shape())),
                 storage);
}

int access_kind(int64_t storage_bytes, const View& view, int64_t offset) {
  if (product(view.sizes) == 0) return 0;
  const std::optional<Box> box = find_box(storage_bytes / byte_size(view.dtype), view, offset);
  return box ? 1 + static_cast<int>(box->merged) : 0;
}

}  // namespace lazuli::lower
