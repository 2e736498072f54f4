// im2col and col2im: images to the columns of their patches, and back.
#include <array>

#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

std::array<Slide, 2> patch_slides(DType dtype, const Ints& sizes, const Ints& kernel,
                                  const Ints& dilation, const Ints& padding, const Ints& stride) {
  require(!is_integer(dtype), "a type other than the integers");
  const auto pair = [](const Ints& numbers, int64_t least) {
    require(numbers.size() == 2, "two numbers");
    return per_axis(numbers, 2, least);
  };
  std::array<Slide, 2> slides;
  for (size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides.at(i);
    slide = {pair(kernel, 1)[i], pair(stride, 1)[i], pair(padding, 0)[i], pair(dilation, 1)[i]};
    const int64_t room = pair(sizes, 1)[i] + 2 * slide.padding - slide.extent();
    require(room >= 0, "a patch that fits");
    slide.positions = room / slide.stride + 1;
  }
  return slides;
}

/// Whether the patches lie side by side, so that cutting them out is a reshape.
bool tiles(const Slide& slide) { return slide.size == slide.stride && slide.dilation == 1; }

/// Turns `axis` into [position, place in the patch].
Value cut(Value x, int64_t axis, const Slide& slide) {
  if (!tiles(slide)) return swap_axes(stack(window_taps(x, 0, axis, slide), axis), axis, axis + 1);
  Shape shape = with_dim(x.shape(), axis, slide.size);
  shape.insert(shape.begin() + axis, slide.positions);
  return reshape(pad_axis(x, 0, axis, slide.padding, slide.overhang(x.size(axis))), shape);
}

/// The adjoint of `cut`: adds the patches up along an axis of `length`.
Value overlaid(Value patches, int64_t axis, const Slide& slide, int64_t length) {
  const int64_t overhang = slide.overhang(length);
  if (tiles(slide)) {
    const Shape shape = pick(patches.shape(), other_axes(patches.rank(), {axis + 1}));
    return pad_axis(reshape(patches, with_dim(shape, axis, slide.positions * slide.size)), 0, axis,
                    -slide.padding, -overhang);
  }
  Value total;
  for (int64_t tap = 0; tap < slide.size; ++tap) {
    const int64_t offset = tap * slide.dilation;
    const Value share = pad_axis(take(patches, axis + 1, tap), 0, axis, offset,
                                 slide.extent() - 1 - offset, slide.stride - 1);
    total = total.defined() ? total + share : share;
  }
  return pad_axis(total, 0, axis, -slide.padding, -overhang);
}

Value im2col(Value self, const Ints& kernel, const Ints& dilation, const Ints& padding,
             const Ints& stride) {
  const Value x = channels_first(as_images(self, 2));
  const auto [rows, columns] =
      patch_slides(x.dtype(), {x.size(2), x.size(3)}, kernel, dilation, padding, stride);
  const Value patches = transpose(cut(cut(x, 3, columns), 2, rows), {0, 1, 3, 5, 2, 4});
  const Shape matrix{x.dim(1) * rows.size * columns.size, rows.positions * columns.positions};
  return reshape(patches, self.rank() == 4 ? joined({x.dim(0)}, matrix) : matrix);
}

Value col2im(Value self, const Ints& sizes, const Ints& kernel, const Ints& dilation,
             const Ints& padding, const Ints& stride) {
  const Value x = widen(channels_first(as_images(self, 1)));
  const auto [rows, columns] = patch_slides(x.dtype(), sizes, kernel, dilation, padding, stride);
  require(x.dim(2) == rows.positions * columns.positions, "a column for each patch");
  const int64_t channels = x.size(1) / (rows.size * columns.size);
  require(x.dim(1) == channels * rows.size * columns.size, "whole patches");
  const Value patches = transpose(
      reshape(x, {x.dim(0), channels, rows.size, columns.size, rows.positions, columns.positions}),
      {0, 1, 4, 2, 5, 3});
  const Value images =
      cast(overlaid(overlaid(patches, 2, rows, sizes[0]), 3, columns, sizes[1]), self.dtype());
  return self.rank() == 3 ? images : squeeze(images, {0});
}

const Register registered{{"im2col", im2col}, {"col2im", col2im}};

}  // namespace
}  // namespace lazuli::lower
