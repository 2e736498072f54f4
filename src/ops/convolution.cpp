// Convolutions and their gradients. A transposed convolution is the input gradient of an ordinary
// one, so three functions serve all: `convolve`, `input_gradient` and `weight_gradient`. They take
// images [N, spatial..., C] and kernels [spatial..., C_in / groups, C_out], and return the compute
// type.
#include <algorithm>

#include "hlo/host_kernels.h"
#include "cpu/kernels/convolution.h"
#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

/// Of the ordinary convolution: for a transposed one, `input` is the size of the result.
struct Geometry {
  Ints input, kernel, output;
  Ints strides, padding, dilations;
  int64_t groups = 1;

  int64_t rank() const { return std::ssize(kernel); }
  Slide slide(int64_t i) const {
    return {kernel[i], strides[i], padding[i], dilations[i], output[i]};
  }
  /// The padding at the far end that gives exactly `output` positions.
  Ints overhang() const {
    Ints high;
    for (int64_t i = 0; i < rank(); ++i) high.push_back(slide(i).overhang(input[i]));
    return high;
  }
};

ConvolutionAxes image_axes(int64_t rank) { return {0, rank + 1, range(1, rank + 1)}; }
ConvolutionAxes kernel_axes(int64_t rank) { return {rank + 1, rank, range(rank)}; }

/// XLA's CPU convolution runs group by group, which is slow for groups of one channel. Those are
/// sums of shifted images, as long as that keeps the program short.
bool sums_shifts(Value images, const Geometry& geometry) {
  constexpr int64_t most_shifts = 49;
  return geometry.groups > 1 && images.dim(-1) == geometry.groups &&
         product(geometry.kernel) <= most_shifts;
}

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

Value slide_kernel(Value images, Value kernel, const Window& window, const Ints& positions,
                   const Geometry& geometry) {
  images = widen(images);
  kernel = widen(kernel);
  const int64_t rank = geometry.rank();
  if (!sums_shifts(images, geometry)) {
    return hlo::convolution(
        images, kernel,
        {image_axes(rank), kernel_axes(rank), image_axes(rank), window, geometry.groups});
  }
  images = repeat_each(images, rank + 1, kernel.size(-1) / geometry.groups);
  const Values shifts = shifted_images(images, window, positions);
  const Value rows = reshape(kernel, {shifts.size(), kernel.dim(-1)});
  Value total = shifts[0] * take(rows, 0, 0);
  for (int64_t i = 1; i < std::ssize(shifts); ++i) total = total + shifts[i] * take(rows, 0, i);
  return total;
}

Window forward_window(const Geometry& geometry) {
  Ints high = geometry.overhang();
  for (int64_t i = 0; i < geometry.rank(); ++i) {
    // Symmetric padding where it gives the same positions.
    if (geometry.padding[i] - high[i] < geometry.strides[i]) high[i] = geometry.padding[i];
  }
  return {geometry.kernel, geometry.strides, geometry.padding, high, geometry.dilations};
}

/// `inputs` and `outputs` count the channels of all groups.
kernels::Convolution plan_of(const Geometry& geometry, Dim batch, Dim inputs, Dim outputs) {
  kernels::Convolution plan{batch.bound(), geometry.groups, inputs.fixed() / geometry.groups,
                            outputs.fixed() / geometry.groups};
  for (int64_t i = 0; i < geometry.rank(); ++i) {
    plan.axes[i + 3 - geometry.rank()] = {geometry.input[i],   geometry.output[i],
                                          geometry.kernel[i],  geometry.strides[i],
                                          geometry.padding[i], geometry.dilations[i]};
  }
  return plan;
}

Value slide_on_host(std::string_view name, Value images, Value kernel, const Geometry& geometry,
                    const Ints& positions, Dim channels) {
  const int64_t rank = geometry.rank();
  kernels::Convolution plan =
      plan_of(geometry, images.dim(0), kernel.dim(-2) * geometry.groups, kernel.dim(-1));
  const Placement weight = place(reshape(transpose(kernel, joined({rank + 1, rank}, range(rank))),
                                         {kernel.dim(-1), kernel.dim(-2), plan.taps()}),
                                 {0, 1, 2});
  plan.weight = weight.strided<3>();
  return call_kernel(name, plan, {widen(images), weight.storage},
                     {joined(joined({images.dim(0)}, shape_of(positions)), {channels})})[0];
}

Value convolve(Value input, Value kernel, const Geometry& geometry) {
  if (suits_kernels({input, kernel})) {
    return slide_on_host("convolution", input, kernel, geometry, geometry.output, kernel.dim(-1));
  }
  return slide_kernel(input, kernel, forward_window(geometry), geometry.output, geometry);
}

Value input_gradient(Value grad, Value kernel, const Geometry& geometry) {
  if (suits_kernels({grad, kernel})) {
    return slide_on_host("input_gradient", grad, kernel, geometry, geometry.input,
                         kernel.dim(-2) * geometry.groups);
  }
  const int64_t rank = geometry.rank();
  const Shape taps = shape_of(geometry.kernel);
  const int64_t ins = kernel.size(-2);
  const int64_t outs = kernel.size(-1) / geometry.groups;
  Value adjoint = reverse(kernel, range(rank));
  if (geometry.groups == 1) {
    adjoint = swap_axes(adjoint, rank, rank + 1);
  } else {
    adjoint = reshape(adjoint, joined(taps, {ins, geometry.groups, outs}));
    adjoint =
        reshape(swap_axes(adjoint, rank, rank + 2), joined(taps, {outs, geometry.groups * ins}));
  }
  Window window{.sizes = geometry.kernel,
                .strides = Ints(rank, 1),
                .dilations = geometry.dilations,
                .input_dilations = geometry.strides};
  for (int64_t i = 0; i < rank; ++i) {
    const Slide slide = geometry.slide(i);
    window.low_padding.push_back(slide.extent() - 1 - slide.padding);
    window.high_padding.push_back(slide.extent() - 1 - slide.overhang(geometry.input[i]));
  }
  return slide_kernel(grad, adjoint, window, geometry.input, geometry);
}

Value weight_gradient(Value input, Value grad, const Geometry& geometry) {
  input = widen(input);
  grad = widen(grad);
  const int64_t rank = geometry.rank();
  if (suits_kernels({input, grad})) {
    const kernels::Convolution plan = plan_of(geometry, input.dim(0), input.dim(-1), grad.dim(-1));
    const Shape shape = joined({grad.dim(-1), plan.inputs}, shape_of(geometry.kernel));
    return transpose(call_kernel("weight_gradient", plan, {input, grad}, {shape})[0],
                     joined(range(2, rank + 2), {1, 0}));
  }
  if (sums_shifts(input, geometry)) {
    input = repeat_each(input, rank + 1, grad.size(-1) / geometry.groups);
    Values rows = shifted_images(input, forward_window(geometry), geometry.output);
    for (Value& row : rows) row = sum(row * grad, range(rank + 1));
    return reshape(concat(rows, 0), joined(shape_of(geometry.kernel), {1, grad.dim(-1)}));
  }
  // The batch is what is summed over, and the gradient is the window.
  const ConvolutionAxes batch_as_feature{rank + 1, 0, range(1, rank + 1)};
  return hlo::convolution(input, grad,
                          {.input = batch_as_feature,
                           .kernel = batch_as_feature,
                           .output = {rank, rank + 1, range(rank)},
                           .window = {.strides = geometry.dilations,
                                      .low_padding = geometry.padding,
                                      .high_padding = geometry.overhang(),
                                      .dilations = geometry.strides},
                           .batch_groups = geometry.groups});
}

/// [C_out, C_in / groups, spatial...] to a kernel's axes.
Ints kernel_order(Value weight) { return joined(range(2, weight.rank()), {1, 0}); }

Geometry geometry_of(Value input, Value weight, const Ints& stride, const Ints& padding,
                     const Ints& dilation, bool transposed, const Ints& output_padding,
                     int64_t groups) {
  const int64_t rank = weight.rank() - 2;
  require(rank >= 1 && rank <= 3 && input.rank() == weight.rank(), "one to three spatial axes");
  require(input.dtype() == weight.dtype(), "a weight of the input's type");
  // Without input channels PyTorch gives no output channels, so a bounded number will not do.
  require(weight.count().fixed() > 0, "a weight that is not empty");
  require(groups > 0 && weight.size(0) % groups == 0, "channels that divide into the groups");
  require(input.dim(1) == (transposed ? weight.dim(0) : weight.dim(1) * groups),
          "channels that match the weight");
  Geometry geometry{.kernel = fixed(pick(weight.shape(), range(2, rank + 2))),
                    .strides = per_axis(stride, rank, 1),
                    .padding = per_axis(padding, rank, 0),
                    .dilations = per_axis(dilation, rank, 1),
                    .groups = groups};
  const Ints extra = per_axis(output_padding, rank, 0);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t given = input.size(i + 2);
    const int64_t step = geometry.strides[i];
    const int64_t lost = (geometry.kernel[i] - 1) * geometry.dilations[i] - 2 * geometry.padding[i];
    if (transposed) {
      require(extra[i] < std::max(step, geometry.dilations[i]), "a small output padding");
      geometry.input.push_back((given - 1) * step + 1 + lost + extra[i]);
      geometry.output.push_back(given);
    } else {
      require(given > lost, "a kernel that fits the padded input");
      geometry.input.push_back(given);
      geometry.output.push_back((given - lost - 1) / step + 1);
    }
    require(geometry.input[i] > 0 && geometry.output[i] > 0, "images that are not empty");
  }
  return geometry;
}

/// Channels last if either operand is. The CPU runs one spatial axis as two, where only the weight
/// counts, and has that format for three only in oneDNN's types.
Tensor in_convolution_format(Value result, const Tensor& input, const Tensor& weight) {
  const auto is_last = [](const Tensor& x) {
    return memory_format_of(x) != MemoryFormat::contiguous;
  };
  if (weight.rank() == 3) {
    Ints strides = weight.strides();
    strides.insert(strides.begin() + 2, strides[2] * weight.size(2));
    return is_last({unsqueeze(weight, 2), strides}) ? in_order(result, {0, 2, 1}) : Tensor(result);
  }
  if (weight.rank() == 5 && compute_type(weight.dtype()) != DType::f32) return result;
  return in_format_of(result, is_last(input) ? input : weight);
}

Tensor convolution(const Tensor& input, const Tensor& weight, Value bias, const Ints& stride,
                   const Ints& padding, const Ints& dilation, bool transposed,
                   const Ints& output_padding, int64_t groups) {
  require(is_floating(input.dtype()) || input.dtype() == DType::s64, "floats or int64");
  const Geometry geometry =
      geometry_of(input, weight, stride, padding, dilation, transposed, output_padding, groups);
  Value output = (transposed ? input_gradient : convolve)(
      channels_last(input), transpose(weight, kernel_order(weight)), geometry);
  if (bias.defined()) {
    require(bias.type() == Type{input.dtype(), {output.dim(-1)}}, "a bias for each channel");
    output = output + widen(bias);
  }
  return in_convolution_format(channels_first(cast(output, input.dtype())), input, weight);
}

Tensors convolution_backward(Value grad_output, const Tensor& input, const Tensor& weight,
                             Ignored /*bias_sizes*/, const Ints& stride, const Ints& padding,
                             const Ints& dilation, bool transposed, const Ints& output_padding,
                             int64_t groups, const Ints& wanted) {
  const DType dtype = input.dtype();
  const Geometry geometry =
      geometry_of(input, weight, stride, padding, dilation, transposed, output_padding, groups);
  const Shape shape = joined({input.dim(0), transposed ? weight.dim(1) * groups : weight.dim(0)},
                             shape_of(transposed ? geometry.input : geometry.output));
  require(is_floating(dtype) && grad_output.type() == Type{dtype, shape},
          "a gradient like the output");
  const Value grad = channels_last(grad_output);
  const Value images = channels_last(input);
  const Ints order = kernel_order(weight);
  Tensors grads(3);
  if (wanted.at(0) != 0) {
    const Value result =
        (transposed ? convolve : input_gradient)(grad, transpose(weight, order), geometry);
    grads[0] = in_convolution_format(channels_first(cast(result, dtype)), input, weight);
  }
  if (wanted.at(1) != 0) {
    const Value result = transposed ? weight_gradient(grad, images, geometry)
                                    : weight_gradient(images, grad, geometry);
    grads[1] = in_convolution_format(transpose(cast(result, dtype), inverse(order)), input, weight);
  }
  if (wanted.at(2) != 0) grads[2] = cast(sum(widen(grad), range(grad.rank() - 1)), dtype);
  return grads;
}

const Register registered{
    {"convolution", convolution},
    {"_convolution", convolution},
    {"convolution_backward", convolution_backward},
};

}  // namespace
}  // namespace lazuli::lower
