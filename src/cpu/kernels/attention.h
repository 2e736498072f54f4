// Scaled dot-product attention and its gradients, a block of scores at a time.
#pragma once

#include "cpu/kernels/product.h"

namespace lazuli::kernels {

/// The operands are [batch, heads, length, features], the mask [batch, heads, queries, keys], all
/// contiguous along the last axis. Results are dense, with the length before the heads.
struct Attention {
  int64_t batch = 1, heads = 1, key_heads = 1, queries = 1, keys = 1, features = 1;
  int64_t causal = 0;
  Strided<4> query, key, value, mask;
  Strided<4> output, grad;  // for the gradients only
};

struct AttentionOperands {
  const float *query, *key, *value;
  const float* mask;  // or null
  float scale;
};

/// `log_total` gets the log-sum-exp of the scores. Both are 0 for a query that sees no key.
void attend(const Attention& how, const AttentionOperands& in, float* output, float* log_total,
            const Team& team);

struct AttentionGradients {
  float *query, *key, *value;
};

void attention_gradients(const Attention& how, const AttentionOperands& in, const float* output,
                         const float* log_total, const float* grad, const AttentionGradients& grads,
                         const Team& team);

}  // namespace lazuli::kernels
