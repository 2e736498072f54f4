#include "cpu/kernels/attention.h"

#include <cmath>
#include <limits>

namespace lazuli::kernels {
namespace {

constexpr int64_t most_queries = 16 * strip_height;
constexpr int64_t most_keys = 256;
constexpr int64_t score_stride = odd_stride(most_keys);
constexpr float nothing = -std::numeric_limits<float>::infinity();

/// Short blocks skip more of what a causal mask hides; long ones pack the keys less often.
Split query_blocks(const Attention& how) {
  const bool is_short = how.causal != 0 && how.keys <= most_keys;
  return Split::at_most(how.queries, is_short ? most_queries / 2 : most_queries, strip_height);
}

int64_t work_of(const Attention& how) {
  return how.batch * how.heads * std::max<int64_t>(how.queries, 16) * how.keys *
         (2 * how.features + 64);
}

/// One head of one sequence.
class Head {
 public:
  Head(const Attention& how, const AttentionOperands& in, int64_t sequence, int64_t head)
      : query(matrix_at(in.query, how.query, sequence, head)),
        key(matrix_at(in.key, how.key, sequence, head / (how.heads / how.key_heads))),
        value(matrix_at(in.value, how.value, sequence, head / (how.heads / how.key_heads))),
        how_(how),
        scale_(in.scale),
        first_row_(sequence * how.queries * how.heads + head) {
    if (in.mask != nullptr) mask_ = matrix_at(in.mask, how.mask, sequence, head);
  }

  /// The place of a query in an array [batch, queries, heads].
  int64_t place(int64_t position) const { return first_row_ + position * how_.heads; }
  /// This head's rows of a result.
  Rows rows_of(float* result) const {
    return {result + first_row_ * how_.features, how_.heads * how_.features};
  }
  Split key_blocks(Range queries) const {
    return Split::at_most(how_.causal != 0 ? std::min(how_.keys, queries.end()) : how_.keys,
                          most_keys, 16);
  }

  /// Calls `visit(i, row, count)` on the scores that each query sees. The others become 0.
  template <class Visit>
  void score(Range queries, Range keys, Rows scores, const Visit& visit) const {
    const Routines& simd = routines();
    multiply(query.from(queries.start, 0), key.from(keys.start, 0).transposed(), scores,
             {queries.size, keys.size, how_.features});
    for (int64_t i = 0; i < queries.size; ++i) {
      float* row = scores.from(i, 0).data;
      const int64_t past = std::clamp<int64_t>(queries.start + i + 1 - keys.start, 0, keys.size);
      const int64_t count = how_.causal != 0 ? past : keys.size;
      simd.rescale(row, count, 0, scale_, nullptr);
      if (mask_.data != nullptr)
        simd.add(row, mask_.from(queries.start + i, keys.start).data, count);
      visit(i, row, count);
      std::fill(row + count, row + keys.size, 0.0F);
    }
  }

  Matrix query, key, value;

 private:
  const Attention& how_;
  Matrix mask_;
  float scale_;
  int64_t first_row_;
};

void attend_block(const Head& head, Range queries, int64_t features, Rows output,
                  float* log_total) {
  const Routines& simd = routines();
  const Scratch memory(most_queries * score_stride);
  const Rows weights{memory.data(), score_stride};
  std::array<float, most_queries> peaks{};
  std::array<float, most_queries> totals{};
  peaks.fill(nothing);
  const Split blocks = head.key_blocks(queries);
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Range keys = blocks[block];
    head.score(queries, keys, weights, [&](int64_t i, float* row, int64_t count) {
      const float peak = std::max(peaks[i], simd.largest(row, count, 1));
      if (block > 0 && peak > peaks[i]) {
        const float fading = std::exp(peaks[i] - peak);
        totals[i] *= fading;
        simd.rescale(output.from(i, 0).data, features, 0, fading, nullptr);
      }
      peaks[i] = peak;
      totals[i] += simd.exponentiate(row, row, count, peak == nothing ? 0 : peak);
    });
    multiply(weights, head.value.from(keys.start, 0), output, {queries.size, features, keys.size},
             block > 0);
  }
  for (int64_t i = 0; i < queries.size; ++i) {
    const bool blind = totals[i] == 0;
    if (!blind) simd.rescale(output.from(i, 0).data, features, 0, 1 / totals[i], nullptr);
    log_total[head.place(queries.start + i)] = blind ? 0 : peaks[i] + std::log(totals[i]);
  }
}

struct HeadGradients {
  Matrix output, grad;
  const float* log_total;
  Rows query, key, value;
};

void add_gradients(const Head& head, Range queries, int64_t features, float scale,
                   const HeadGradients& of) {
  const Routines& simd = routines();
  const Scratch memory(2 * most_queries * score_stride);
  const Rows weights{memory.data(), score_stride};
  const Rows grad_scores = weights.from(most_queries, 0);
  const Matrix grad = of.grad.from(queries.start, 0);
  std::array<float, most_queries> expected{};
  for (int64_t i = 0; i < queries.size; ++i) {
    simd.dot_products(grad.from(i, 0), of.output.from(queries.start + i, 0).transposed(),
                      {&expected[i]}, 1, 1, features, false);
  }
  const Split blocks = head.key_blocks(queries);
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Range keys = blocks[block];
    multiply(grad, head.value.from(keys.start, 0).transposed(), grad_scores,
             {queries.size, keys.size, features});
    head.score(queries, keys, weights, [&](int64_t i, float* row, int64_t count) {
      simd.exponentiate(row, row, count, of.log_total[head.place(queries.start + i)]);
      float* grad_row = grad_scores.from(i, 0).data;
      simd.rescale(grad_row, count, -expected[i], scale, row);
      std::fill(grad_row + count, grad_row + keys.size, 0.0F);
    });
    const Sizes per_key{keys.size, features, queries.size};
    multiply(Matrix(weights).transposed(), grad, of.value.from(keys.start, 0), per_key, true);
    multiply(Matrix(grad_scores).transposed(), head.query.from(queries.start, 0),
             of.key.from(keys.start, 0), per_key, true);
    multiply(grad_scores, head.key.from(keys.start, 0), of.query.from(queries.start, 0),
             {queries.size, features, keys.size}, block > 0);
  }
}

}  // namespace

void attend(const Attention& how, const AttentionOperands& in, float* output, float* log_total,
            const Team& team) {
  const Split blocks = query_blocks(how);
  team.share(how.batch * how.heads * blocks.count(), work_of(how), [&](int64_t index) {
    const int64_t heads = index / blocks.count();
    const Head head(how, in, heads / how.heads, heads % how.heads);
    const Range queries = blocks[index % blocks.count()];
    attend_block(head, queries, how.features, head.rows_of(output).from(queries.start, 0),
                 log_total);
  });
}

void attention_gradients(const Attention& how, const AttentionOperands& in, const float* output,
                         const float* log_total, const float* grad, const AttentionGradients& grads,
                         const Team& team) {
  const Split blocks = query_blocks(how);
  const int64_t sharing = how.heads / how.key_heads;
  team.share(how.batch * how.key_heads, 2 * work_of(how), [&](int64_t index) {
    const int64_t sequence = index / how.key_heads;
    const int64_t key_head = index % how.key_heads;
    const auto zeroed = [&](float* result) {
      const Rows rows = Rows{result, how.key_heads * how.features}.from(sequence * how.keys,
                                                                        key_head * how.features);
      for (int64_t i = 0; i < how.keys; ++i) std::fill_n(rows.from(i, 0).data, how.features, 0.0F);
      return rows;
    };
    HeadGradients of{
        .log_total = log_total, .key = zeroed(grads.key), .value = zeroed(grads.value)};
    for (int64_t number = key_head * sharing; number < (key_head + 1) * sharing; ++number) {
      const Head head(how, in, sequence, number);
      of.output = matrix_at(output, how.output, sequence, number);
      of.grad = matrix_at(grad, how.grad, sequence, number);
      of.query = head.rows_of(grads.query);
      for (int64_t block = 0; block < blocks.count(); ++block) {
        add_gradients(head, blocks[block], how.features, in.scale, of);
      }
    }
  });
}

}  // namespace lazuli::kernels
