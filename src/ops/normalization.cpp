// Batch, layer, group and weight normalisation, and their gradients.
#include "hlo/layers/rows.h"
#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

/// The one type of the `parameters` that are given: the input's, or f32 beside a 16-bit input.
DType parameter_type(Value input, const Values& parameters) {
  require(is_floating(input.dtype()), "floats");
  std::optional<DType> dtype;
  for (const Value& parameter : parameters) {
    if (!parameter.defined()) continue;
    require(parameter.dtype() == dtype.value_or(parameter.dtype()), "parameters of one type");
    dtype = parameter.dtype();
  }
  require(!dtype || dtype == input.dtype() || dtype == compute_type(input.dtype()),
          "parameters that suit the input's type");
  return dtype.value_or(input.dtype());
}

void require_shapes(const Values& parameters, const Shape& shape) {
  for (const Value& parameter : parameters) {
    require(!parameter.defined() || parameter.shape() == shape, "parameters of the right shape");
  }
}

Value scaled(Value x, Value weight) { return weight.defined() ? x * widen(weight) : x; }
Value shifted(Value x, Value bias) { return bias.defined() ? x + widen(bias) : x; }

/// Undefined where `output_mask` does not ask for a gradient.
Tensors only_wanted(Tensors grads, const Ints& wanted) {
  for (size_t i = 0; i < grads.size(); ++i) {
    if (wanted.at(i) == 0) grads[i] = {};
  }
  return grads;
}

Value blend(Value running, Value fresh, Value momentum) {
  const Value rate = cast(momentum, fresh.dtype());
  return cast(rate * fresh + (1 - rate) * widen(running), running.dtype());
}

Tensors batch_norm(const Tensor& input, Value weight, Value bias, Value running_mean,
                   Value running_var, bool training, Value momentum, Value eps) {
  const Values parameters{weight, bias, running_mean, running_var};
  const DType dtype = parameter_type(input, parameters);
  require_shapes(parameters, {input.dim(1)});
  require(!input.empty(), "an input that is not empty");
  require(running_mean.defined() == running_var.defined(), "both running statistics or none");
  const Value x = widen(channels_last(input));
  const Ints axes = range(x.rank() - 1);
  const Value center = training ? mean(x, axes) : widen(running_mean);
  const Value centered = x - center;
  const Value variance = training ? mean(centered * centered, axes) : widen(running_var);
  const Value spread = variance + cast(eps, x.dtype());
  const Value invstd = training ? select(eq(spread, 0), 0, rsqrt(spread)) : rsqrt(spread);
  const Value output = shifted(centered * scaled(invstd, weight), bias);

  const auto saved = [&](Value statistic) {
    return training ? cast(statistic, dtype) : full({0}, 0, dtype);
  };
  Tensors results{in_format_of(channels_first(cast(output, input.dtype())), input), saved(center),
                  saved(invstd)};
  if (!running_mean.defined()) return results;
  if (!training) return joined(results, {running_mean, running_var});
  const Value count = size_value(product(pick(x.shape(), axes)), x.dtype());
  return joined(results, {blend(running_mean, center, momentum),
                          blend(running_var, variance * (count / (count - 1)), momentum)});
}

Tensors batch_norm_without_statistics(const Tensor& input, Value weight, Value bias, bool training,
                                      Value momentum, Value eps) {
  return batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
}

Tensors batch_norm_in_evaluation(const Tensor& input, Value weight, Value bias, Value running_mean,
                                 Value running_var, Value momentum, Value eps) {
  return pick(batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps),
              range(3));
}

Tensors batch_norm_with_update(const Tensor& input, Value weight, Value bias, Value running_mean,
                               Value running_var, Value momentum, Value eps) {
  Tensors results = batch_norm(input, weight, bias, running_mean, running_var, true, momentum, eps);
  results.insert(results.begin() + 3, full({0}, 0, DType::u8));  // cuDNN's workspace
  return results;
}

Tensors batch_norm_backward(Value grad_output, const Tensor& input, Value weight,
                            Value running_mean, Value running_var, Value saved_mean,
                            Value saved_invstd, bool training, Value eps, const Ints& wanted) {
  const DType dtype =
      parameter_type(input, {weight, running_mean, running_var, saved_mean, saved_invstd});
  require(grad_output.type() == input.type() && !input.empty(), "a gradient like the input");
  const Value x = widen(channels_last(input));
  const Value grad = widen(channels_last(grad_output));
  const Value center = widen(training ? saved_mean : running_mean);
  const Value invstd =
      training ? widen(saved_invstd) : rsqrt(widen(running_var) + cast(eps, x.dtype()));
  require_shapes({weight, center, invstd}, {input.dim(1)});
  const Ints axes = range(x.rank() - 1);
  const Value centered = x - center;
  const Value grad_bias = sum(grad, axes);
  const Value grad_weight = sum(grad * centered, axes) * invstd;
  const Value count = size_value(product(pick(x.shape(), axes)), x.dtype());
  const Value projected =
      training ? grad - grad_bias / count - centered * (grad_weight * invstd / count) : grad;
  const Value grad_input = cast(projected * scaled(invstd, weight), input.dtype());
  return only_wanted({in_format_of(channels_first(grad_input), input), cast(grad_weight, dtype),
                      cast(grad_bias, dtype)},
                     wanted);
}

Ints normalized_axes(Value input, const Shape& normalized_shape) {
  const int64_t first = input.rank() - std::ssize(normalized_shape);
  require(first >= 0 && first < input.rank(), "some of the input's axes");
  const Ints axes = range(first, input.rank());
  require(pick(input.shape(), axes) == normalized_shape && product(normalized_shape) != 0,
          "the input's last sizes");
  return axes;
}

Value given_or(Value parameter, Value input, const Ints& axes, int neutral) {
  return parameter.defined()
             ? widen(parameter)
             : full(pick(input.shape(), axes), neutral, compute_type(input.dtype()));
}

Values layer_norm(Value input, const Shape& normalized_shape, Value weight, Value bias, Value eps) {
  const DType dtype = parameter_type(input, {weight, bias});
  require_shapes({weight, bias}, normalized_shape);
  const Ints axes = normalized_axes(input, normalized_shape);
  const Value x = widen(input);
  const Values results = hlo::layer_norm(x, axes, given_or(weight, x, axes, 1),
                                         given_or(bias, x, axes, 0), cast(eps, x.dtype()));
  return {cast(results[0], input.dtype()), cast(results[1], dtype), cast(results[2], dtype)};
}

Tensors layer_norm_backward(Value grad_output, Value input, const Shape& normalized_shape,
                            Value center, Value rstd, Value weight, Value bias,
                            const Ints& wanted) {
  const DType dtype = parameter_type(input, {center, rstd, weight, bias});
  require_shapes({weight, bias}, normalized_shape);
  require(grad_output.type() == input.type(), "a gradient like the input");
  require((wanted.at(1) == 0 || weight.defined()) && (wanted.at(2) == 0 || bias.defined()),
          "the parameters whose gradients are wanted");
  const Ints axes = normalized_axes(input, normalized_shape);
  center = widen(reshape(center, row_shape(input, axes)));
  rstd = widen(reshape(rstd, center.shape()));
  const Values grads = layer_norm_gradients(widen(grad_output), widen(input), axes, center, rstd,
                                            given_or(weight, input, axes, 1));
  return only_wanted({cast(grads[0], input.dtype()), cast(grads[1], dtype), cast(grads[2], dtype)},
                     wanted);
}

/// Works on the images channel by channel, so that only the small statistics are reshaped.
class Groups {
 public:
  Groups(const Tensor& input, Dim batch, Dim channels, Dim area, int64_t count) : count_(count) {
    require(input.dim(0) == batch && input.dim(1) == channels && channels * area != 0 &&
                input.count() == batch * channels * area,
            "the input's own sizes");
    require(count > 0 && channels.fixed() % count == 0, "channels that divide into the groups");
    require(lies_in(input, memory_format_of(input)), "a contiguous input");
    images_ = widen(channels_last(input));
    size_ = channels.fixed() / count;
    elements_ = size_value(area * size_, images_.dtype());
  }

  Value images() const { return images_; }
  /// Images to [N, C].
  Value channel_sums(Value x) const { return sum(x, spatial_axes(x)); }
  /// Sums [N, C] to means [N, groups].
  Value means(Value sums) const {
    return sum(reshape(sums, {sums.dim(0), count_, size_}), {2}) / elements_;
  }
  /// [N, groups] to [N, C].
  Value per_channel(Value statistic) const { return repeat_each(statistic, 1, size_); }
  /// [N, C] to images.
  Value per_element(Value x) const {
    return broadcast_in_dim(x, images_.shape(), {0, images_.rank() - 1});
  }

 private:
  Value images_, elements_;
  int64_t count_, size_;
};

Tensors group_norm(const Tensor& input, Value weight, Value bias, Dim batch, Dim channels, Dim area,
                   int64_t count, Value eps) {
  const DType dtype = parameter_type(input, {weight, bias});
  require_shapes({weight, bias}, {channels});
  const Groups groups(input, batch, channels, area, count);
  const Value center = groups.means(groups.channel_sums(groups.images()));
  const Value centered = groups.images() - groups.per_element(groups.per_channel(center));
  const Value variance = groups.means(groups.channel_sums(centered * centered));
  const Value rstd = rsqrt(variance + cast(eps, variance.dtype()));
  const Value output =
      shifted(centered * groups.per_element(scaled(groups.per_channel(rstd), weight)), bias);
  return {in_format_of(channels_first(cast(output, input.dtype())), input), cast(center, dtype),
          cast(rstd, dtype)};
}

Tensors group_norm_backward(Value grad_output, const Tensor& input, Value center, Value rstd,
                            Value weight, Dim batch, Dim channels, Dim area, int64_t count,
                            const Ints& wanted) {
  const DType dtype = parameter_type(input, {center, rstd, weight});
  require_shapes({weight}, {channels});
  require_shapes({center, rstd}, {batch, count});
  require(grad_output.type() == input.type(), "a gradient like the input");
  const Groups groups(input, batch, channels, area, count);
  const Value grad = widen(channels_last(grad_output));
  const Value centered = groups.images() - groups.per_element(groups.per_channel(widen(center)));
  rstd = groups.per_channel(widen(rstd));
  const Value grad_bias = groups.channel_sums(grad);
  const Value grad_weight = groups.channel_sums(grad * centered) * rstd;
  const auto share = [&](Value sums) {
    return groups.per_channel(groups.means(scaled(sums, weight))) * rstd;
  };
  const Value grad_input = grad * groups.per_element(scaled(rstd, weight)) -
                           groups.per_element(share(grad_bias)) -
                           centered * groups.per_element(share(grad_weight) * rstd);
  return only_wanted({in_format_of(channels_first(cast(grad_input, input.dtype())), input),
                      cast(sum(grad_weight, {0}), dtype), cast(sum(grad_bias, {0}), dtype)},
                     wanted);
}

/// The axes that a weight's norms run over. `magnitude` has one element for each norm.
Ints weight_norm_axes(Value direction, Value magnitude, int64_t dim) {
  require(is_floating(direction.dtype()) && !direction.empty(), "floats");
  require(direction.rank() > 0 && (dim == 0 || dim == direction.rank() - 1), "an outer axis");
  const Shape shape = with_dim(Shape(direction.rank(), 1), dim, direction.dim(dim));
  require(magnitude.type() == Type{direction.dtype(), shape}, "a magnitude for each slice");
  return other_axes(direction.rank(), {dim});
}

Values weight_norm(Value direction, Value magnitude, int64_t dim) {
  const Ints axes = weight_norm_axes(direction, magnitude, dim);
  const Value v = widen(direction);
  const Value norm = sqrt(sum(v * v, axes, keep_dims));
  return {cast(v * (widen(magnitude) / norm), direction.dtype()), norm};
}

Values weight_norm_backward(Value grad_weight, const Tensor& direction, Value magnitude, Value norm,
                            int64_t dim) {
  const Ints axes = weight_norm_axes(direction, magnitude, dim);
  require(grad_weight.type() == direction.type() && norm.shape() == magnitude.shape(),
          "the forward call's shapes");
  require(lies_in(direction, MemoryFormat::contiguous), "a contiguous weight");
  const Value v = widen(direction);
  const Value grad = widen(grad_weight);
  const Value grad_magnitude = sum(grad * v, axes, keep_dims) / norm;
  const Value grad_direction = widen(magnitude) / norm * (grad - v * (grad_magnitude / norm));
  return {cast(grad_direction, direction.dtype()), cast(grad_magnitude, direction.dtype())};
}

const Register registered{
    {"native_batch_norm", batch_norm, {.hidden_writes = {3, 4}}},
    {"_native_batch_norm_legit", batch_norm},
    {"_native_batch_norm_legit.no_stats", batch_norm_without_statistics},
    {"_native_batch_norm_legit_no_training", batch_norm_in_evaluation},
    {"_batch_norm_with_update", batch_norm_with_update},
    {"native_batch_norm_backward", batch_norm_backward},
    {"batch_norm_backward", batch_norm_backward},
    {"native_layer_norm", layer_norm},
    {"native_layer_norm_backward", layer_norm_backward},
    {"native_group_norm", group_norm},
    {"native_group_norm_backward", group_norm_backward},
    {"_weight_norm_interface", weight_norm},
    {"_weight_norm_interface_backward", weight_norm_backward},
};

}  // namespace
}  // namespace lazuli::lower
