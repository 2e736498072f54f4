#include "lower/open_view.h"

#include <algorithm>
#include <ranges>

#include "hlo/padded.h"

namespace lazuli::lower {
namespace {

/// The axes of a view that reach distinct elements, from the outermost to the innermost.
struct Walk {
  Walk(const OpenView& view, const Offset& offset)
      : start(view.offset + (offset.moving.defined() ? 0 : offset.now)), moving(offset.moving) {
    for (const int64_t axis : memory_order(view)) {
      if (view.sizes[axis] == 1 || view.strides[axis] == 0) continue;
      axes.push_back(axis);
      sizes.push_back(view.sizes[axis]);
      strides.push_back(view.strides[axis]);
    }
  }

  Ints axes;
  Shape sizes, strides;
  Dim start;
  Value moving;
};

/// A view as a slice of the storage, once that is reflowed to `grid`.
struct Box {
  Shape grid, lengths;
  Ints starts;
};

std::optional<Box> find_box(const Walk& walk) {
  if (walk.moving.defined()) return std::nullopt;
  Box box{.lengths = walk.sizes};
  Shape units = walk.strides;
  if (units.empty() || units.back() != 1) {
    units.emplace_back(1);
    box.lengths.emplace_back(1);
  }
  Dim rest = walk.start;
  for (size_t i = 0; i < units.size(); ++i) {
    box.starts.push_back(rest.bound() / units[i].bound());
    rest = rest - units[i] * box.starts[i];
    const Dim end = box.lengths[i] + box.starts[i];
    const std::optional<Dim> size = i == 0 ? end : exact_quotient(units[i - 1], units[i]);
    if (rest.least() < 0 || !size || !known_at_most(end, *size)) return std::nullopt;
    box.grid.push_back(*size);
  }
  return rest == 0 ? std::optional(box) : std::nullopt;
}

/// Where the walk's elements lie, as indices into `rows`. Whole rows move at once where they can.
struct Addresses {
  Addresses(Value storage, Walk walk) {
    int64_t row = 1;
    const auto counts_in = [](const Dim& size, const Dim& unit) {
      return exact_quotient(size, unit).has_value();
    };
    if (!walk.moving.defined() && !walk.sizes.empty() && walk.strides.back() == 1) {
      const Dim last = walk.sizes.back();
      if (!last.is_open() && counts_in(storage.count(), last) && counts_in(walk.start, last) &&
          std::all_of(walk.strides.begin(), walk.strides.end() - 1,
                      [&](const Dim& stride) { return counts_in(stride, last); })) {
        row = last.fixed();
        walk.sizes.pop_back();
      }
    }
    rows = reshape(storage, {storage.count().fixed() / row, row});
    indices = size_value(quotient(walk.start, row), DType::s64);
    if (walk.moving.defined()) indices = indices + walk.moving;
    for (int64_t axis = 0; axis < std::ssize(walk.sizes); ++axis) {
      const Value step = size_value(quotient(walk.strides[axis], row), DType::s64);
      indices = indices + iota(walk.sizes, axis) * step;
    }
  }

  Value rows, indices;
};

/// Null unless the box lies in the padded array that the storage was made from.
Value write_box(Value storage, Box box, Value contents) {
  const Shape inner(box.grid.begin() + 1, box.grid.end());
  const std::optional<Dim> outer = exact_quotient(origin_of(storage).count(), product(inner));
  if (!outer || !known_at_most(box.grid[0], *outer)) return {};
  box.grid[0] = *outer;
  contents = reshape(contents, box.lengths);
  if (box.grid == box.lengths) return contents;
  const Ints none(box.grid.size(), 0);
  Value inside = full(box.grid, true, DType::pred);
  for (int64_t axis = 0; axis < std::ssize(box.grid); ++axis) {
    if (box.lengths[axis] == box.grid[axis]) continue;
    const Value place = iota(box.grid, axis) - box.starts[axis];
    inside = inside & (place >= 0) & (place < size_value(box.lengths[axis], DType::s64));
  }
  const Value placed = resized(pad(at_bounds(contents), 0, box.starts, none), box.grid);
  return select(inside, placed, reflow(storage, box.grid));
}

}  // namespace

Value read_view(Value storage, const OpenView& view, const Offset& offset) {
  if (product(view.sizes) == 0 || storage.empty()) return full(view.sizes, 0, storage.dtype());
  const Walk walk(view, offset);
  Value walked;
  if (const std::optional<Box> box = find_box(walk)) {
    walked =
        slice(reflow(storage, box->grid), box->starts, box->lengths, Ints(box->grid.size(), 1));
  } else {
    const Addresses at(storage, walk);
    walked = gather(at.rows, {0}, {at.indices});
  }
  Ints axes = walk.axes;
  std::ranges::sort(axes);
  Ints permutation;
  for (const int64_t axis : axes) {
    permutation.push_back(std::ranges::find(walk.axes, axis) - walk.axes.begin());
  }
  return broadcast_in_dim(transpose(reshape(walked, walk.sizes), permutation), view.sizes, axes);
}

Value write_view(Value storage, const OpenView& view, const Offset& offset, Value contents,
                 bool is_blank) {
  if (contents.empty() || storage.empty()) return storage;
  const Walk walk(view, offset);
  const Ints repeated = other_axes(contents.rank(), walk.axes);
  for (const int64_t axis : repeated) require(contents.dim(axis) == 1, "distinct places to write");
  contents = reshape(transpose(contents, joined(repeated, walk.axes)), walk.sizes);
  if (const std::optional<Box> box = find_box(walk)) {
    const Value grid =
        is_blank && box->grid == box->lengths ? contents : write_box(storage, *box, contents);
    if (grid.defined()) return reflow(grid, storage.shape());
  }
  const Addresses at(storage, walk);
  const Value updates = reshape(contents, joined(at.indices.shape(), {at.rows.dim(1)}));
  return reshape(scatter(at.rows, {0}, {at.indices}, updates), storage.shape());
}

Shape dense_open_strides(const Shape& sizes, const Ints& order) {
  Shape strides(sizes.size());
  Dim step = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides.at(axis) = step;
    if (sizes[axis] != 0) step = step * sizes[axis];
  }
  return strides;
}

bool lies_in_order(const OpenView& view, const Ints& order) {
  Dim step = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (view.sizes[axis] == 1) continue;
    if (view.strides[axis] != step) return product(view.sizes) == 0;
    step = step * view.sizes[axis];
  }
  return true;
}

// With a bound of 1, an open stride ties with the fixed one inside it.
Ints memory_order(const OpenView& view) {
  Ints order = range(std::ssize(view.strides));
  std::ranges::stable_sort(order, {}, [&](int64_t axis) {
    return std::pair(-view.strides[axis].bound(), view.strides[axis].least());
  });
  return order;
}

}  // namespace lazuli::lower
