// Scaled dot-product attention. Arrays are [batch, heads, length, features], with fixed sizes.
#pragma once

#include "hlo/contraction.h"

namespace lazuli::hlo {

struct Attended {
  Value query, key, value;
  Value scale;  // in the compute type
  Value mask;   // is added to the scores, and has their rank; or undefined
  bool causal = false;
};

/// The output and the log-sum-exp of the scores, both in the compute type. They are 0 for a query
/// that sees no key.
Values attend(const Attended& in);
/// Those of the query, the key and the value, in the compute type.
Values attention_gradients(const Attended& in, Value output, Value log_total, Value grad);

/// What those two make.
struct Attention {
  static constexpr std::string_view name = "lazuli.attention";
  bool causal = false;
  bool gives_gradients = false;  // then the output, its log-sum-exp and its gradient come first

  Attended inputs(const Values& operands) const;
  Values expand(const Values& operands) const;
  /// With more than `most_scores`, it takes a block of queries at a time, so that memory grows with
  /// the length and not with its square.
  Values in_blocks(const Values& operands, int64_t most_scores) const;
};

}  // namespace lazuli::hlo
