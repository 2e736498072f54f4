#include "hlo/layers/convolution.h"
#include "hlo/composite.h"
#include "hlo/padded.h"

namespace lazuli::hlo {
namespace {

ConvolutionAxes image_axes(int64_t rank) { return {0, rank + 1, range(1, rank + 1)}; }
ConvolutionAxes kernel_axes(int64_t rank) { return {rank + 1, rank, range(rank)}; }

Ints with_outer_axes(const Ints& spatial, int64_t outer) {
  return joined(joined({outer}, spatial), {outer});
}

/// What each element of the kernel meets at all the window's `positions`, in row-major order.
Values shifted_images(Value images, const Window& window, const Ints& positions) {
  Ints holes = window.completed().input_dilations;
  for (int64_t& count : holes) --count;
  const Value padded = pad(images, 0, with_outer_axes(window.low_padding, 0),
                           with_outer_axes(window.high_padding, 0), with_outer_axes(holes, 0));
  const Shape shape = joined(joined({images.dim(0)}, shape_of(positions)), {images.dim(-1)});
  Values shifts;
  for_each_index(window.sizes, [&](Ints start) {
    for (size_t i = 0; i < start.size(); ++i) start[i] *= window.dilations[i];
    shifts.push_back(
        slice(padded, with_outer_axes(start, 0), shape, with_outer_axes(window.strides, 1)));
  });
  return shifts;
}

Window forward_window(const Geometry& geometry) {
  Ints high = geometry.overhang();
  for (int64_t i = 0; i < geometry.rank(); ++i) {
    // Symmetric padding where it gives the same positions.
    if (geometry.padding[i] - high[i] < geometry.strides[i]) high[i] = geometry.padding[i];
  }
  return {geometry.kernel, geometry.strides, geometry.padding, high, geometry.dilations};
}

/// The output and the input's gradient are both a kernel that slides over images.
struct Sliding {
  Value kernel;
  Window window;
  Ints positions;
};

/// As [spatial..., C_in, C_out / groups]. The reversal comes last, which is how XLA knows a
/// gradient that cuDNN has a kernel for.
Value adjoint_of(Value kernel, const Geometry& geometry) {
  const int64_t rank = geometry.rank();
  const Shape taps = shape_of(geometry.kernel);
  const int64_t ins = kernel.size(-2);
  const int64_t outs = kernel.size(-1) / geometry.groups;
  if (geometry.groups > 1) {
    const Value grouped = reshape(kernel, joined(taps, {ins, geometry.groups, outs}));
    kernel =
        reshape(swap_axes(grouped, rank, rank + 1), joined(taps, {geometry.groups * ins, outs}));
  }
  return reverse(kernel, range(rank));
}

Sliding sliding_of(const Convolve& how, Value kernel) {
  const Geometry& geometry = how.geometry;
  if (how.gives == Convolve::Gives::output)
    return {kernel, forward_window(geometry), geometry.output};
  Window window{.sizes = geometry.kernel,
                .strides = Ints(geometry.rank(), 1),
                .dilations = geometry.dilations,
                .input_dilations = geometry.strides};
  for (int64_t i = 0; i < geometry.rank(); ++i) {
    const Slide slide = geometry.slide(i);
    window.low_padding.push_back(slide.extent() - 1 - slide.padding);
    window.high_padding.push_back(slide.extent() - 1 - slide.overhang(geometry.input[i]));
  }
  return {adjoint_of(kernel, geometry), window, geometry.input};
}

Value images_from(const Convolve& how, Value images, Value kernel, const Ints& positions,
                  int64_t channels) {
  const Shape shape = joined(joined({images.dim(0)}, shape_of(positions)), {channels});
  images.size(-1);  // has to be fixed
  const Type type{compute_type(images.dtype()), shape_of(bounds(shape))};
  return resized(composite(how, {masked(images, {0}, 0), kernel}, {type})[0], shape);
}

}  // namespace

Value convolve(Value input, Value kernel, const Geometry& geometry) {
  return images_from({Convolve::Gives::output, geometry}, input, kernel, geometry.output,
                     kernel.size(-1));
}

Value input_gradient(Value grad, Value kernel, const Geometry& geometry) {
  return images_from({Convolve::Gives::input_gradient, geometry}, grad, kernel, geometry.input,
                     kernel.size(-2) * geometry.groups);
}

Value weight_gradient(Value input, Value grad, const Geometry& geometry) {
  const Ints sizes = joined(geometry.kernel, {input.size(-1) / geometry.groups, grad.size(-1)});
  return composite(Convolve{Convolve::Gives::weight_gradient, geometry},
                   {masked(input, {0}, 0), masked(grad, {0}, 0)},
                   {{compute_type(input.dtype()), shape_of(sizes)}})[0];
}

Values Convolve::expand(const Values& operands) const {
  const int64_t rank = geometry.rank();
  if (gives != Gives::weight_gradient) {
    const Sliding sliding = sliding_of(*this, operands[1]);
    ConvolutionAxes roles = kernel_axes(rank);
    if (gives == Gives::input_gradient) std::swap(roles.batch, roles.feature);
    return {widened(
        convolution(operands[0], sliding.kernel,
                    {image_axes(rank), roles, image_axes(rank), sliding.window, geometry.groups}))};
  }
  // The batch is what is summed over, and the gradient is the window.
  const ConvolutionAxes batch_as_feature{rank + 1, 0, range(1, rank + 1)};
  return {widened(convolution(operands[0], operands[1],
                              {.input = batch_as_feature,
                               .kernel = batch_as_feature,
                               .output = {rank, rank + 1, range(rank)},
                               .window = {.strides = geometry.dilations,
                                          .low_padding = geometry.padding,
                                          .high_padding = geometry.overhang(),
                                          .dilations = geometry.strides},
                               .batch_groups = geometry.groups}))};
}

Value Convolve::by_products(Value images, Value other) const {
  const int64_t rank = geometry.rank();
  const int64_t groups = geometry.groups;
  const auto [kernel, window, positions] = sliding_of(*this, other);
  const Value shifts = stack(shifted_images(images, window, positions), 0);
  const Dim taps = shifts.dim(0);
  const int64_t sources = images.size(-1) / groups;
  const int64_t targets = kernel.count().fixed() / taps.fixed() / images.size(-1);
  const Value pixels =
      reshape(shifts, {taps, count_along(shifts, range(1, rank + 2)), groups, sources});
  const Value sums = gives == Gives::output
                         ? dot(pixels, reshape(kernel, {taps, sources, groups, targets}),
                               {{0, 3}, {0, 1}, {2}, {2}})
                         : dot(pixels, reshape(kernel, {taps, groups, targets, sources}),
                               {{0, 3}, {0, 3}, {2}, {1}});
  return reshape(swap_axes(sums, 0, 1),
                 joined(pick(shifts.shape(), range(1, rank + 2)), {groups * targets}));
}

Value Convolve::by_shifts(Value images, Value other) const {
  const int64_t rank = geometry.rank();
  if (gives == Gives::weight_gradient) {
    images = repeat_each(images, rank + 1, other.size(-1) / geometry.groups);
    Values rows = shifted_images(images, forward_window(geometry), geometry.output);
    for (Value& row : rows) row = sum(row * other, range(rank + 1));
    return reshape(concat(rows, 0), joined(shape_of(geometry.kernel), {1, other.dim(-1)}));
  }
  auto [kernel, window, positions] = sliding_of(*this, other);
  if (gives == Gives::input_gradient) kernel = swap_axes(kernel, rank, rank + 1);
  images = repeat_each(images, rank + 1, kernel.size(-1) / geometry.groups);
  const Values shifts = shifted_images(images, window, positions);
  const Value rows = reshape(kernel, {shifts.size(), kernel.dim(-1)});
  Value total = shifts[0] * take(rows, 0, 0);
  for (int64_t i = 1; i < std::ssize(shifts); ++i) total = total + shifts[i] * take(rows, 0, i);
  return total;
}

}  // namespace lazuli::hlo
