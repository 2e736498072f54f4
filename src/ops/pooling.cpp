#include "ops/pooling.h"

namespace lazuli::lower {

Slides slides_over(Value images, const Ints& kernel, const Ints& stride, const Ints& padding,
                   const Ints& dilation, bool ceil_mode) {
  const int64_t rank = images.rank() - 2;
  const Ints sizes = per_axis(kernel, rank, 1);
  const Ints strides = stride.empty() ? sizes : per_axis(stride, rank, 1);
  const Ints paddings = per_axis(padding, rank, 0);
  const Ints dilations = per_axis(dilation, rank, 1);
  Slides slides;
  for (int64_t i = 0; i < rank; ++i) {
    Slide slide{sizes[i], strides[i], paddings[i], dilations[i]};
    const int64_t length = images.size(i + 1);
    const int64_t room =
        length + 2 * slide.padding - slide.extent() + (ceil_mode ? slide.stride - 1 : 0);
    require(slide.padding <= slide.size / 2 && room >= 0, "a window that fits");
    slide.positions = room / slide.stride + 1;
    // The last window has to start before the far padding.
    if (ceil_mode && (slide.positions - 1) * slide.stride >= length + slide.padding) {
      --slide.positions;
    }
    slides.push_back(slide);
  }
  return slides;
}

Ints positions_of(const Slides& slides) {
  Ints positions;
  for (const Slide& slide : slides) positions.push_back(slide.positions);
  return positions;
}

Ints adaptive_sizes(Value images, const Ints& output_size) {
  require(is_floating(images.dtype()), "floats");
  require(std::ssize(output_size) == images.rank() - 2, "a size for each axis");
  return per_axis(output_size, images.rank() - 2, 1);
}

Value pooled_like(Value x, DType dtype, Value images, const Ints& sizes) {
  x = as_images(x, images.rank() - 2);
  const Shape shape = joined(joined({images.dim(0)}, shape_of(sizes)), {images.dim(-1)});
  require(x.type() == Type{dtype, shape}, "the shape of the forward call's result");
  return x;
}

}  // namespace lazuli::lower
