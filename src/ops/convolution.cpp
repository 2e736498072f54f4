// Convolutions and their gradients. A transposed convolution is the input gradient of an ordinary
// one.
#include <algorithm>

#include "hlo/layers/convolution.h"
#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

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
