// Scaled dot-product attention and its gradients. Arrays are [batch, heads, length, features].
#include "hlo/layers/attention.h"
#include <cmath>
#include "hlo/padded.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

const Ints length_first{0, 2, 1, 3};

Attended checked(Value query, Value key, Value value, double dropout, bool causal, Value mask,
                 std::optional<double> scale) {
  require(is_floating(query.dtype()) && dropout == 0, "floats, and no dropout");
  require(query.rank() == 4 && key.rank() == 4 && !query.empty() && !key.empty(), "four axes");
  require(key.type() == value.type() && key.dtype() == query.dtype() &&
              key.dim(0) == query.dim(0) && key.dim(3) == query.dim(3) &&
              query.size(1) % key.size(1) == 0,
          "keys and values that match the queries");
  const DType dtype = compute_type(query.dtype());
  // It is compiled in, as libraries of kernels want to know it beforehand.
  const Value factor = constant(scale ? *scale : 1 / std::sqrt(query.size(3)), dtype);
  if (mask.defined()) {
    require((mask.rank() == 2 || mask.rank() == 4) &&
                (mask.dtype() == query.dtype() || mask.dtype() == dtype),
            "a mask of floats, with two or four axes");
    const Shape shape = with_dim(query.shape(), 3, key.dim(2));
    require(broadcast_shapes(shape, mask.shape()) == shape, "a mask that broadcasts to the scores");
    mask = broadcast_to(mask, joined(Shape(4 - mask.rank(), 1), mask.shape()));
  }
  return {query, key, value, factor, mask, causal};
}

Value zero_padded(Value x) { return masked(x, all_axes(x), 0); }

/// With open sizes, attention runs at the bounds: all padding is 0, and no query sees a padded key.
Attended at_bounds(Attended in) {
  if (in.mask.defined()) in.mask = zero_padded(in.mask);
  if (const Dim keys = in.key.dim(2); keys.is_open() && !(in.causal && keys == in.query.dim(2))) {
    const DType dtype = in.mask.defined() ? in.mask.dtype() : in.key.dtype();
    const Value hidden = masked(full({1, 1, 1, keys}, 0, dtype), {3}, lowest(dtype));
    in.mask = in.mask.defined() ? in.mask + hidden : hidden;
  }
  for (Value* each : {&in.query, &in.key, &in.value}) *each = zero_padded(*each);
  return in;
}

Tensors flash_attention(const Tensor& query, Value key, Value value, double dropout, bool causal,
                        Value mask, std::optional<double> scale) {
  const Values results =
      attend(at_bounds(checked(query, key, value, dropout, causal, mask, scale)));
  return {preserving(resized(cast(results[0], query.dtype()), query.shape()), query),
          in_order(resized(results[1], pick(query.shape(), range(3))), {0, 2, 1})};
}

Tensors flash_attention_backward(Value grad_output, Value query, Value key, Value value,
                                 Value output, Value log_total, double dropout, bool causal,
                                 Value mask, std::optional<double> scale) {
  const Attended in = checked(query, key, value, dropout, causal, mask, scale);
  require(grad_output.type() == query.type() && output.type() == query.type() &&
              log_total.shape() == pick(query.shape(), range(3)),
          "the forward call's shapes");
  Tensors results;
  for (const Value& grad : attention_gradients(at_bounds(in), zero_padded(output),
                                               zero_padded(log_total), zero_padded(grad_output))) {
    const Shape& shape = (results.empty() ? query : key).shape();
    results.push_back(in_order(resized(cast(grad, query.dtype()), shape), length_first));
  }
  return results;
}

const Register registered{
    {"_scaled_dot_product_flash_attention_for_cpu", flash_attention},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", flash_attention_backward},
};

}  // namespace

}  // namespace lazuli::lower
