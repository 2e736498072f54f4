#include "hlo/layers/rows.h"
#include "hlo/composite.h"

namespace lazuli::hlo {

Shape row_shape(Value x, const Ints& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Exponentials exponentials(Value x, const Ints& axes, bool with_shares) {
  std::vector<Type> types(2, {x.dtype(), row_shape(x, axes)});
  if (with_shares) types.push_back(x.type());
  const Values results = composite(Softmax{axes, with_shares}, {x}, std::move(types));
  return {results[0], results[1], with_shares ? results[2] : Value()};
}

Values Softmax::expand(const Values& operands) const {
  const Value peak = max(operands[0], axes, keep_dims);
  const Value powers = exp(operands[0] - peak);
  const Value total = sum(powers, axes, keep_dims);
  if (!with_shares) return {peak, total};
  return {peak, total, powers * (1 / total)};
}

Values layer_norm(Value x, const Ints& axes, Value weight, Value bias, Value eps) {
  const Type per_row{x.dtype(), row_shape(x, axes)};
  return composite(LayerNorm{axes}, {x, weight, bias, eps}, {x.type(), per_row, per_row});
}

Values LayerNorm::expand(const Values& operands) const {
  const Value center = mean(operands[0], axes, keep_dims);
  const Value centered = operands[0] - center;
  const Value rstd = rsqrt(mean(centered * centered, axes, keep_dims) + operands[3]);
  return {centered * rstd * operands[1] + operands[2], center, rstd};
}

Values layer_norm_gradients(Value grad, Value x, const Ints& axes, Value center, Value rstd,
                            Value weight) {
  return composite(LayerNormGradients{axes}, {grad, x, center, rstd, weight},
                   {x.type(), weight.type(), weight.type()});
}

Values LayerNormGradients::expand(const Values& operands) const {
  const Value grad = operands[0];
  const Value rstd = operands[3];
  const Value normal = (operands[1] - operands[2]) * rstd;
  const Value weighted = grad * operands[4];
  const Ints rows = range(axes[0]);
  return {rstd * (weighted - mean(weighted, axes, keep_dims) -
                  normal * mean(weighted * normal, axes, keep_dims)),
          sum(grad * normal, rows), sum(grad, rows)};
}

}  // namespace lazuli::hlo
