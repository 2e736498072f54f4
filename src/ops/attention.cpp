// Scaled dot-product attention and its gradients. Arrays are [batch, heads, length, features].
#include <algorithm>
#include <cmath>

#include "hlo/host_kernels.h"
#include "hlo/padded.h"
#include "cpu/kernels/attention.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

constexpr int64_t length_axis = 2;

/// Above this many scores, the queries are taken a block at a time, so that memory grows with the
/// length and not with its square.
constexpr int64_t most_scores = int64_t{1} << 23;
constexpr int64_t scores_per_block = int64_t{1} << 21;
constexpr int64_t shortest_block = 32;

/// A range of queries: all of them, or `length` from `start`.
struct Block {
  Value start;
  int64_t length = 0;

  Values corner(int64_t rank) const {
    Values starts(rank, constant(0, DType::s64));
    starts[length_axis] = start;
    return starts;
  }
  Value of(Value x) const {
    if (!start.defined() || x.dim(length_axis) == 1) return x;
    return dynamic_slice(x, corner(x.rank()), with_dim(x.shape(), length_axis, length));
  }
  Value written(Value whole, Value part) const {
    return dynamic_update_slice(whole, part, corner(whole.rank()));
  }
  /// The query's position, for each element of an array of `shape`.
  Value positions(const Shape& shape) const {
    const Value within = iota(shape, length_axis, DType::s32);
    return start.defined() ? within + cast(start, DType::s32) : within;
  }
};

/// The order in which kernels write the axes, and its own inverse.
const Ints length_first{0, 2, 1, 3};

Value placed(Value x, kernels::Strided<4>& view) {
  const Placement placement = place(x, {3});
  view = placement.strided<4>();
  return placement.storage;
}

class Attention {
 public:
  Attention(Value query, Value key, Value value, double dropout, bool causal, Value mask,
            Value scale)
      : query(widen(query)), key(widen(key)), value(widen(value)), causal_(causal) {
    require(is_floating(query.dtype()) && dropout == 0, "floats, and no dropout");
    require(query.rank() == 4 && key.rank() == 4 && !query.empty() && !key.empty(), "four axes");
    require(key.type() == value.type() && key.dtype() == query.dtype() &&
                key.dim(0) == query.dim(0) && key.dim(3) == query.dim(3) &&
                query.size(1) % key.size(1) == 0,
            "keys and values that match the queries");
    const DType dtype = this->query.dtype();
    scale_ = scale.defined() ? cast(scale, dtype) : constant(1 / std::sqrt(query.size(3)), dtype);
    if (!mask.defined()) return;
    require((mask.rank() == 2 || mask.rank() == 4) &&
                (mask.dtype() == query.dtype() || mask.dtype() == dtype),
            "a mask of floats, with two or four axes");
    const Shape shape = with_dim(query.shape(), 3, key.dim(length_axis));
    require(broadcast_shapes(shape, mask.shape()) == shape, "a mask that broadcasts to the scores");
    mask_ = broadcast_to(mask, joined(Shape(4 - mask.rank(), 1), mask.shape()));
  }

  Value scale() const { return scale_; }

  /// 0 if all queries are taken at once.
  int64_t block_length() const {
    const int64_t length = query.dim(length_axis).bound();
    const int64_t per_query = query.dim(0).bound() * query.size(1) * key.dim(length_axis).bound();
    const int64_t block = std::max(scores_per_block / per_query, shortest_block);
    return per_query * length > most_scores && block < length ? block : 0;
  }

  /// `body(block, first_new, state)`. The last block is moved back to fit, and so repeats the
  /// queries before `first_new`.
  Values for_each_block(
      const Values& state,
      const std::function<Values(const Block&, Value, const Values&)>& body) const {
    const int64_t length = query.size(length_axis);
    const int64_t block = block_length();
    return for_loop((length + block - 1) / block, state, [&](Value i, const Values& now) {
      return body({minimum(i * block, length - block), block}, i * block, now);
    });
  }

  Value scores(const Block& block) const {
    Value scores = against(block.of(query), key, 3) * scale_;
    if (mask_.defined()) scores = scores + widen(block.of(mask_));
    if (!causal_) return scores;
    const Shape& shape = scores.shape();
    return select(iota(shape, 3, DType::s32) <= block.positions(shape), scores,
                  lowest(scores.dtype()));
  }

  /// Contracts the last axis of `per_query` with `axis` of keys or values.
  Value against(Value per_query, Value per_key, int64_t axis) const {
    const Value x = grouped(per_query);
    const Value result = dot(x, per_key, {{x.rank() - 1}, {axis}, {0, 1}, {0, 1}});
    return reshape(result, with_dim(per_query.shape(), 3, result.dim(-1)));
  }

  /// For each key, the sum over the queries of `weights` times `per_query`.
  Value onto_keys(Value weights, Value per_query) const {
    const Value x = grouped(weights);
    const Ints queries = range(2, x.rank() - 1);
    return dot(x, grouped(per_query), {queries, queries, {0, 1}, {0, 1}});
  }

  bool suits_kernels() const { return hlo::suits_kernels({query, key, value, mask_}); }

  /// The plan for a kernel, and the operands that it describes.
  std::pair<kernels::Attention, Values> for_kernel() const {
    kernels::Attention plan{query.size(0), query.size(1), key.size(1),    query.size(2),
                            key.size(2),   query.size(3), causal_ ? 1 : 0};
    Values operands{placed(query, plan.query), placed(key, plan.key), placed(value, plan.value),
                    scale_};
    if (mask_.defined()) {
      operands.push_back(
          placed(broadcast_to(mask_, with_dim(query.shape(), 3, key.dim(length_axis))), plan.mask));
    }
    return {plan, operands};
  }

  Value query, key, value;

 private:
  /// Gives the heads that share their keys an axis of their own.
  Value grouped(Value x) const {
    if (x.dim(1) == key.dim(1)) return x;
    return reshape(x, {x.dim(0), key.dim(1), x.size(1) / key.size(1), x.dim(2), x.dim(3)});
  }

  Value mask_, scale_;
  bool causal_;
};

/// The output and the log-sum-exp of the scores. Both are 0 for a query that sees no key.
Values attend(const Attention& attention, const Block& block) {
  const Value scores = attention.scores(block);
  Value peak = max(scores, {3}, keep_dims);
  peak = select(eq(peak, lowest(peak.dtype())), 0, peak);
  const Value weights = exp(scores - peak);
  Value total = sum(weights, {3}, keep_dims);
  total = select(eq(total, 0), 1, total);
  return {attention.against(weights, attention.value, length_axis) * (1 / total),
          squeeze(peak + log(total), {3})};
}

Values attend_on_host(const Attention& attention) {
  const auto [plan, operands] = attention.for_kernel();
  const Shape shape = pick(attention.query.shape(), length_first);
  const Values results = call_kernel("attention", plan, operands, {shape, pick(shape, range(3))});
  return {transpose(results[0], length_first), swap_axes(results[1], 1, 2)};
}

Values gradients_on_host(const Attention& attention, Value output, Value log_total, Value grad) {
  auto [plan, operands] = attention.for_kernel();
  operands = joined(
      {placed(output, plan.output), swap_axes(widen(log_total), 1, 2), placed(grad, plan.grad)},
      operands);
  const Shape per_key = pick(attention.key.shape(), length_first);
  Values grads = call_kernel("attention_gradients", plan, operands,
                             {pick(grad.shape(), length_first), per_key, per_key});
  for (Value& each : grads) each = transpose(each, length_first);
  return grads;
}

// With open sizes, attention runs at the bounds: all padding is 0, and no query sees a padded key.

Value zero_padded(Value x) { return masked(x, all_axes(x), 0); }

Value hiding_padded_keys(Value mask, Value key) {
  const Dim keys = key.dim(length_axis);
  if (!keys.is_open()) return mask.defined() ? zero_padded(mask) : mask;
  const Value hidden = masked(full({1, keys}, 0, key.dtype()), {1}, lowest(key.dtype()));
  return mask.defined() ? zero_padded(mask) + cast(hidden, mask.dtype()) : hidden;
}

Tensors flash_attention(const Tensor& query, Value key, Value value, double dropout, bool causal,
                        Value mask, Value scale) {
  const Attention attention(query, key, value, dropout, causal, mask, scale);
  if (is_open({query, key})) {
    const Tensors padded =
        flash_attention(zero_padded(query), zero_padded(key), zero_padded(value), dropout, causal,
                        hiding_padded_keys(mask, key), attention.scale());
    return {preserving(resized(padded[0], query.shape()), query),
            {resized(padded[1], pick(query.shape(), range(3))), padded[1].strides()}};
  }
  const Value zeros = full_like(attention.query, 0);
  const Values results =
      attention.suits_kernels() ? attend_on_host(attention)
      : attention.block_length() == 0
          ? attend(attention, {})
          : attention.for_each_block({zeros, take(zeros, 3, 0)}, [&](const Block& block, Value,
                                                                     const Values& wholes) {
              const Values parts = attend(attention, block);
              return Values{block.written(wholes[0], parts[0]), block.written(wholes[1], parts[1])};
            });
  return {preserving(cast(results[0], query.dtype()), query), in_order(results[1], {0, 2, 1})};
}

Tensors flash_attention_backward(Value grad_output, Value query, Value key, Value value,
                                 Value output, Value log_total, double dropout, bool causal,
                                 Value mask, Value scale) {
  const Attention attention(query, key, value, dropout, causal, mask, scale);
  require(grad_output.type() == query.type() && output.type() == query.type() &&
              log_total.shape() == pick(query.shape(), range(3)),
          "the forward call's shapes");
  if (is_open({query, key})) {
    Tensors padded =
        flash_attention_backward(zero_padded(grad_output), zero_padded(query), zero_padded(key),
                                 zero_padded(value), zero_padded(output), zero_padded(log_total),
                                 dropout, causal, hiding_padded_keys(mask, key), attention.scale());
    for (size_t i = 0; i < padded.size(); ++i) {
      padded[i] = {resized(padded[i], i == 0 ? query.shape() : key.shape()), padded[i].strides()};
    }
    return padded;
  }
  const Value grad = widen(grad_output);
  const Value expected = sum(grad * widen(output), {3}, keep_dims);
  const auto weights_of = [&](const Block& block) {
    return exp(attention.scores(block) - restore_axes(block.of(log_total), {3}));
  };
  const auto gradients = [&](const Block& block, Value weights) {
    const Value grad_weights = attention.against(block.of(grad), attention.value, 3);
    const Value grad_scores = weights * (grad_weights - block.of(expected)) * attention.scale();
    return Values{attention.against(grad_scores, attention.key, length_axis),
                  attention.onto_keys(grad_scores, block.of(attention.query)),
                  attention.onto_keys(weights, block.of(grad))};
  };
  Values grads;
  if (attention.suits_kernels()) {
    grads = gradients_on_host(attention, output, log_total, grad);
  } else if (attention.block_length() == 0) {
    grads = gradients({}, weights_of({}));
  } else {
    const Value per_key = full_like(attention.key, 0);
    grads = attention.for_each_block(
        {full_like(grad, 0), per_key, per_key},
        [&](const Block& block, Value first_new, const Values& so_far) {
          const Value weights = weights_of(block);
          const Value is_new = block.positions(weights.shape()) >= cast(first_new, DType::s32);
          const Values parts = gradients(block, select(is_new, weights, 0));
          return Values{block.written(so_far[0], block.of(so_far[0]) + parts[0]),
                        so_far[1] + parts[1], so_far[2] + parts[2]};
        });
  }
  Tensors results;
  for (const Value& each : grads) {
    results.push_back(in_order(cast(each, query.dtype()), length_first));
  }
  return results;
}

const Register registered{
    {"_scaled_dot_product_flash_attention_for_cpu", flash_attention},
    {"_scaled_dot_product_flash_attention_for_cpu_backward", flash_attention_backward},
};

}  // namespace
}  // namespace lazuli::lower
