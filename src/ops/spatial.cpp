#include "ops/spatial.h"

#include <algorithm>

namespace lazuli::lower {
namespace {

/// Slices fuse into one vectorised loop, where reduce_window is a scalar one; but each slice makes
/// the program longer.
constexpr int64_t most_unrolled_taps = 8;

}  // namespace

Value as_images(Value x, int64_t rank) {
  require(x.rank() == rank + 1 || x.rank() == rank + 2, "channels and at most one batch axis");
  if (x.rank() == rank + 1) x = unsqueeze(x, 0);
  require(product(pick(x.shape(), range(1, x.rank()))) != 0, "images that are not empty");
  return channels_last(x);
}

Value from_images(Value images, Value like) {
  const Value x = channels_first(images);
  return x.rank() == like.rank() ? x : squeeze(x, {0});
}

Tensor from_images_in_format(Value images, const Tensor& like) {
  const Value x = from_images(images, like);
  return images.rank() == like.rank() ? in_format_of(x, like) : Tensor(x);
}

bool lies_in(const Tensor& x, MemoryFormat format) {
  const Ints dense = in_format(x, format).strides();
  const Ints strides = x.strides();
  return x.empty() || std::ranges::all_of(all_axes(x), [&](int64_t axis) {
           return x.dim(axis) == 1 || strides[axis] == dense[axis];
         });
}

Ints per_axis(const Ints& numbers, int64_t rank, int64_t least) {
  require(numbers.size() == 1 || std::ssize(numbers) == rank, "one number, or one for each axis");
  require(std::ranges::min(numbers) >= least && std::ranges::max(numbers) <= INT32_MAX,
          "numbers in range");
  return numbers.size() == 1 ? Ints(rank, numbers[0]) : numbers;
}

Value along(Value vector, int64_t axis, int64_t rank) {
  return broadcast_in_dim(vector, with_dim(Shape(rank, 1), axis, vector.dim(0)), {axis});
}

Value repeat_each(Value x, int64_t axis, int64_t times) {
  if (times == 1) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis + 1, times);
  return reshape(broadcast_in_dim(x, shape, other_axes(x.rank() + 1, {axis + 1})),
                 with_dim(x.shape(), axis, x.dim(axis) * times));
}

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit) {
  Ints index(sizes.size(), 0);
  for (int64_t left = product(sizes); left > 0; --left) {
    visit(index);
    for (int64_t i = std::ssize(sizes) - 1; i >= 0 && ++index[i] == sizes[i]; --i) index[i] = 0;
  }
}

Values window_taps(Value x, const Term& filler, int64_t axis, const Slide& slide) {
  x = pad_axis(x, filler, axis, slide.padding, std::max<int64_t>(slide.overhang(x.size(axis)), 0));
  Values taps;
  for (int64_t tap = 0; tap < slide.size; ++tap) {
    taps.push_back(narrow(x, axis, tap * slide.dilation, slide.positions, slide.stride));
  }
  return taps;
}

Values fold_windows(const Values& arrays, const Values& identities, int64_t axis,
                    const Slide& slide, const TupleCombiner& combine) {
  if (slide.size > most_unrolled_taps) {
    const auto on_axis = [&](int64_t number, int64_t elsewhere) {
      Ints numbers(arrays[0].rank(), elsewhere);
      numbers[axis] = number;
      return numbers;
    };
    const Window window{.sizes = on_axis(slide.size, 1),
                        .strides = on_axis(slide.stride, 1),
                        .low_padding = on_axis(slide.padding, 0),
                        .high_padding = on_axis(slide.overhang(arrays[0].size(axis)), 0),
                        .dilations = on_axis(slide.dilation, 1)};
    return reduce_window(arrays, identities, window, combine);
  }
  std::vector<Values> tuples(slide.size);
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Values taps = window_taps(arrays[i], identities[i], axis, slide);
    for (int64_t tap = 0; tap < slide.size; ++tap) tuples[tap].push_back(taps[tap]);
  }
  Values folded = tuples[0];
  for (int64_t tap = 1; tap < slide.size; ++tap) folded = combine(folded, tuples[tap]);
  return folded;
}

}  // namespace lazuli::lower
