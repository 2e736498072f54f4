// Softmax and layer norm. All arrays are in their compute type.
#pragma once

#include "hlo/reduction.h"

namespace lazuli::hlo {

/// The largest element along the axes, the sum of `exp(x - peak)`, and each element's share of it.
/// The first two keep those axes, with size 1.
struct Exponentials {
  Value peak, total, shares;
};

Exponentials exponentials(Value x, const Ints& axes, bool with_shares);

/// One number for each row.
Shape row_shape(Value x, const Ints& axes);
/// Along the last axes. Gives the output, the means and the reciprocal deviations.
Values layer_norm(Value x, const Ints& axes, Value weight, Value bias, Value eps);
/// Those of `x`, the weight and the bias.
Values layer_norm_gradients(Value grad, Value x, const Ints& axes, Value center, Value rstd,
                            Value weight);

// The composites that these make, with the arrays in the order of the parameters.

struct Softmax {
  static constexpr std::string_view name = "lazuli.softmax";
  Ints axes;
  bool with_shares = false;
  Values expand(const Values& operands) const;
};

struct LayerNorm {
  static constexpr std::string_view name = "lazuli.layer_norm";
  Ints axes;
  Values expand(const Values& operands) const;
};

struct LayerNormGradients {
  static constexpr std::string_view name = "lazuli.layer_norm_gradients";
  Ints axes;
  Values expand(const Values& operands) const;
};

}  // namespace lazuli::hlo
