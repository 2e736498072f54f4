#include <algorithm>
#include "cpu/calls.h"
#include "cpu/kernels/attention.h"
#include "cpu/kernels/normalization.h"
#include "cpu/kernels/pooling.h"
#include "cpu/kernels/recurrence.h"
#include "cpu/placement.h"
#include "hlo/layers/attention.h"
#include "hlo/layers/convolution.h"
#include "hlo/layers/max_pooling.h"
#include "hlo/layers/recurrence.h"
#include "hlo/layers/rows.h"

namespace lazuli::cpu {
namespace {

using Types = std::vector<Type>;

/// `inputs` and `outputs` count the channels of all groups.
kernels::Convolution plan_of(const Geometry& geometry, int64_t batch, int64_t inputs,
                             int64_t outputs) {
  kernels::Convolution plan{batch, geometry.groups, inputs / geometry.groups,
                            outputs / geometry.groups};
  for (int64_t i = 0; i < geometry.rank(); ++i) {
    plan.axes[i + 3 - geometry.rank()] = {geometry.input[i],   geometry.output[i],
                                          geometry.kernel[i],  geometry.strides[i],
                                          geometry.padding[i], geometry.dilations[i]};
  }
  return plan;
}

Values by_kernel(const Convolve& how, const Values& operands, const Types& results) {
  if (!suits_kernels(operands)) return {};
  const Geometry& geometry = how.geometry;
  const int64_t rank = geometry.rank();
  const Value images = widened(operands[0]);
  if (how.gives == Convolve::Gives::weight_gradient) {
    const Value grad = widened(operands[1]);
    const kernels::Convolution plan =
        plan_of(geometry, images.size(0), images.size(-1), grad.size(-1));
    const Shape shape = joined({grad.dim(-1), plan.inputs}, shape_of(geometry.kernel));
    return {transpose(call_kernel("weight_gradient", plan, {images, grad}, {shape})[0],
                      joined(range(2, rank + 2), {1, 0}))};
  }
  const Value kernel = operands[1];
  kernels::Convolution plan =
      plan_of(geometry, images.size(0), kernel.size(-2) * geometry.groups, kernel.size(-1));
  const Placement weight = place(reshape(transpose(kernel, joined({rank + 1, rank}, range(rank))),
                                         {kernel.dim(-1), kernel.dim(-2), plan.taps()}),
                                 {0, 1, 2});
  plan.weight = weight.strided<3>();
  return call(how.gives == Convolve::Gives::output ? "convolution" : "input_gradient",
              numbers_of(plan), {images, weight.storage}, results);
}

Value placed(Value x, kernels::Strided<4>& view) {
  const Placement placement = place(x, {3});
  view = placement.strided<4>();
  return placement.storage;
}

Values by_kernel(const Attention& how, const Values& operands, const Types&) {
  if (!suits_kernels(operands)) return {};
  const Ints length_first{0, 2, 1, 3};  // the order in which the kernels write, and its own inverse
  const auto [query, key, value, scale, mask, causal] = how.inputs(operands);
  kernels::Attention plan{query.size(0), query.size(1), key.size(1),   query.size(2),
                          key.size(2),   query.size(3), causal ? 1 : 0};
  Values given{placed(query, plan.query), placed(key, plan.key), placed(value, plan.value), scale};
  if (mask.defined())
    given.push_back(placed(broadcast_to(mask, with_dim(query.shape(), 3, key.dim(2))), plan.mask));
  const Shape per_query = pick(query.shape(), length_first);
  if (!how.gives_gradients) {
    const Values both =
        call_kernel("attention", plan, given, {per_query, pick(per_query, range(3))});
    return {transpose(both[0], length_first), swap_axes(both[1], 1, 2)};
  }
  given = joined({placed(operands[0], plan.output), swap_axes(operands[1], 1, 2),
                  placed(operands[2], plan.grad)},
                 given);
  const Shape per_key = pick(key.shape(), length_first);
  Values grads = call_kernel("attention_gradients", plan, given, {per_query, per_key, per_key});
  for (Value& each : grads) each = transpose(each, length_first);
  return grads;
}

/// Along the last axes, if they are long enough to fill vectors.
Values on_rows(std::string_view name, const Ints& axes, const Values& operands,
               const Types& results) {
  constexpr int64_t shortest = 16;
  const Value x = operands[0];
  const int64_t first = x.rank() - std::ssize(axes);
  if (!suits_kernels({x}) || axes != range(first, x.rank()) || count_along(x, axes) < shortest)
    return {};
  const kernels::Normalization plan{count_along(x, range(first)), count_along(x, axes)};
  return call(name, numbers_of(plan), operands, results);
}

Values by_kernel(const Softmax& how, const Values& operands, const Types& results) {
  return on_rows("softmax", how.axes, operands, results);
}

Values by_kernel(const LayerNorm& how, const Values& operands, const Types& results) {
  return on_rows("layer_norm", how.axes, operands, results);
}

Values by_kernel(const LayerNormGradients& how, const Values& operands, const Types& results) {
  return on_rows("layer_norm_gradients", how.axes, operands, results);
}

Values by_kernel(const MaxPool& how, const Values& operands, const Types& results) {
  const Value images = operands[0];
  const auto is_dilated = [](const Slide& slide) { return slide.dilation > 1; };
  if (!suits_kernels({images}) || images.size(-1) < 4 ||
      std::ranges::any_of(how.slides, is_dilated))
    return {};
  kernels::Pooling plan{images.size(0), images.size(-1)};
  for (const int64_t axis : spatial_axes(images)) {
    const Slide& slide = how.slides[axis - 1];
    plan.axes[axis + 2 - how.slides.size()] = {images.size(axis), slide.positions, slide.size,
                                               slide.stride, slide.padding};
  }
  return call("max_pool", numbers_of(plan), operands, results);
}

Values by_kernel(const MaxPoolGradient& how, const Values& operands, const Types& results) {
  const Value grad = operands[0];
  if (!suits_kernels({grad})) return {};
  const kernels::Unpooling plan{grad.size(0), grad.size(-1), plane_size(grad),
                                product(bounds(pick(how.images, spatial_axes(grad))))};
  return call("unpool", numbers_of(plan), operands, results);
}

Values loop_over_time(std::string_view name, Cell cell, Value weight, const Values& operands,
                      const Types& results) {
  // Each thread reads all of the weight at each step, so that has to stay in the cache.
  if (weight.dtype() != DType::f32 || weight.count().bound() > int64_t{1} << 21) return {};
  const Placement found = place(weight, {0, 1});
  const kernels::Recurrence plan{static_cast<int64_t>(cell), operands[0].size(0),
                                 operands[0].size(1), weight.size(1), found.strided<2>()};
  return call(name, numbers_of(plan), joined({found.storage}, operands), results);
}

Values by_kernel(const Recurrence& how, const Values& operands, const Types& results) {
  return loop_over_time("recurrence", how.cell, operands[3], pick(operands, {0, 1, 2, 4}), results);
}

Values by_kernel(const RecurrenceGradients& how, const Values& operands, const Types& results) {
  // Only a GRU's two products have different gradients.
  const Ints wanted = how.cell == Cell::gru ? Ints{2, 3, 0, 1} : Ints{2, 3, 0};
  const Values grads = loop_over_time("recurrence_gradients", how.cell, operands[6],
                                      pick(operands, range(6)), pick(results, wanted));
  return grads.empty() ? grads : Values{grads[2], grads.back(), grads[0], grads[1]};
}

template <class Layer, class... Others>
Values by_any_kernel(const Instruction& instruction) {
  if (const auto* how = instruction.as<Layer>())
    return by_kernel(*how, instruction.operands, instruction.types);
  if constexpr (sizeof...(Others) > 0) return by_any_kernel<Others...>(instruction);
  return {};
}

}  // namespace

Values by_layer_kernel(const Instruction& instruction) {
  return by_any_kernel<Convolve, Attention, Softmax, LayerNorm, LayerNormGradients, MaxPool,
                       MaxPoolGradient, Recurrence, RecurrenceGradients>(instruction);
}

void call_layer_kernels(Builder& program) { program.rewrite(by_layer_kernel); }

}  // namespace lazuli::cpu
