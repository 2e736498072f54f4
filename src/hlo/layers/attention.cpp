#include "hlo/layers/attention.h"
#include <algorithm>
#include "hlo/composite.h"
#include "hlo/control.h"

namespace lazuli::hlo {
namespace {

constexpr int64_t length_axis = 2;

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

/// The products take their operands in the type of the inputs, and give the compute type.
class Formulas : Attended {
 public:
  Formulas(const Attended& in, int64_t most_scores) : Attended(in) {
    constexpr int64_t shortest_block = 32;
    const int64_t length = query.size(length_axis);
    const int64_t per_query = query.size(0) * query.size(1) * key.size(length_axis);
    const int64_t block = std::max(most_scores / 4 / per_query, shortest_block);
    if (per_query * length > most_scores && block < length) block_length_ = block;
  }

  Values output() const {
    if (block_length_ == 0) return output({});
    const Value zeros = full(query.shape(), 0, scale.dtype());
    return for_each_block(
        {zeros, take(zeros, 3, 0)}, [&](const Block& block, Value, const Values& wholes) {
          const Values parts = output(block);
          return Values{block.written(wholes[0], parts[0]), block.written(wholes[1], parts[1])};
        });
  }

  Values gradients(Value output, Value log_total, Value grad) const {
    const Value expected = sum(widened(grad) * widened(output), {3}, keep_dims);
    const auto weights_of = [&](const Block& block) {
      return exp(scores(block) - restore_axes(block.of(log_total), {3}));
    };
    const auto parts_of = [&](const Block& block, Value weights) {
      const Value grad_weights = against(block.of(grad), value, 3);
      const Value grad_scores = weights * (grad_weights - block.of(expected)) * scale;
      return Values{against(grad_scores, key, length_axis), onto_keys(grad_scores, block.of(query)),
                    onto_keys(weights, block.of(grad))};
    };
    if (block_length_ == 0) return parts_of({}, weights_of({}));
    const Value per_key = full(key.shape(), 0, scale.dtype());
    return for_each_block({full(query.shape(), 0, scale.dtype()), per_key, per_key},
                          [&](const Block& block, Value first_new, const Values& so_far) {
                            const Value weights = weights_of(block);
                            const Value is_new =
                                block.positions(weights.shape()) >= cast(first_new, DType::s32);
                            const Values parts = parts_of(block, select(is_new, weights, 0));
                            return Values{block.written(so_far[0], block.of(so_far[0]) + parts[0]),
                                          so_far[1] + parts[1], so_far[2] + parts[2]};
                          });
  }

 private:
  /// `body(block, first_new, state)`. The last block is moved back to fit, and so repeats the
  /// queries before `first_new`.
  Values for_each_block(
      const Values& state,
      const std::function<Values(const Block&, Value, const Values&)>& body) const {
    const int64_t length = query.size(length_axis);
    const int64_t block = block_length_;
    return for_loop((length + block - 1) / block, state, [&](Value i, const Values& now) {
      return body({minimum(i * block, length - block), block}, i * block, now);
    });
  }

  Value scores(const Block& block) const {
    Value scores = against(block.of(query), key, 3) * scale;
    if (mask.defined()) scores = scores + widened(block.of(mask));
    if (!causal) return scores;
    const Shape& shape = scores.shape();
    return select(iota(shape, 3, DType::s32) <= block.positions(shape), scores,
                  lowest(scores.dtype()));
  }

  Values output(const Block& block) const {
    const Value all = scores(block);
    Value peak = max(all, {3}, keep_dims);
    peak = select(eq(peak, lowest(peak.dtype())), 0, peak);
    const Value weights = exp(all - peak);
    Value total = sum(weights, {3}, keep_dims);
    total = select(eq(total, 0), 1, total);
    return {against(weights, value, length_axis) * (1 / total), squeeze(peak + log(total), {3})};
  }

  /// Contracts the last axis of `per_query` with `axis` of keys or values.
  Value against(Value per_query, Value per_key, int64_t axis) const {
    const Value x = grouped(per_query);
    const Value result = dot(x, per_key, {{x.rank() - 1}, {axis}, {0, 1}, {0, 1}}, scale.dtype());
    return reshape(result, with_dim(per_query.shape(), 3, result.dim(-1)));
  }

  /// For each key, the sum over the queries of `weights` times `per_query`.
  Value onto_keys(Value weights, Value per_query) const {
    const Value x = grouped(weights);
    const Ints queries = range(2, x.rank() - 1);
    return dot(x, grouped(per_query), {queries, queries, {0, 1}, {0, 1}}, scale.dtype());
  }

  /// As an operand of a product, in which the heads that share their keys have an axis of their
  /// own.
  Value grouped(Value x) const {
    x = cast(x, key.dtype());
    if (x.dim(1) == key.dim(1)) return x;
    return reshape(x, {x.dim(0), key.dim(1), x.size(1) / key.size(1), x.dim(2), x.dim(3)});
  }

  int64_t block_length_ = 0;  // 0 if all queries are taken at once
};

Values operands_of(const Attended& in) {
  Values operands{in.query, in.key, in.value, in.scale};
  if (in.mask.defined()) operands.push_back(in.mask);
  return operands;
}

}  // namespace

Values attend(const Attended& in) {
  const DType dtype = in.scale.dtype();
  return composite(Attention{in.causal}, operands_of(in),
                   {{dtype, in.query.shape()}, {dtype, pick(in.query.shape(), range(3))}});
}

Values attention_gradients(const Attended& in, Value output, Value log_total, Value grad) {
  const DType dtype = in.scale.dtype();
  return composite(Attention{in.causal, /*gives_gradients=*/true},
                   joined({output, cast(log_total, dtype), grad}, operands_of(in)),
                   {{dtype, in.query.shape()}, {dtype, in.key.shape()}, {dtype, in.key.shape()}});
}

Attended Attention::inputs(const Values& operands) const {
  const Values own(operands.begin() + (gives_gradients ? 3 : 0), operands.end());
  return {own[0], own[1], own[2], own[3], own.size() > 4 ? own[4] : Value(), causal};
}

Values Attention::expand(const Values& operands) const {
  constexpr int64_t gigabyte_of_floats = 1 << 28;
  return in_blocks(operands, gigabyte_of_floats);
}

Values Attention::in_blocks(const Values& operands, int64_t most_scores) const {
  const Formulas formulas(inputs(operands), most_scores);
  return gives_gradients ? formulas.gradients(operands[0], operands[1], operands[2])
                         : formulas.output();
}

}  // namespace lazuli::hlo
