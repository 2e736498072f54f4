#include <algorithm>
#include "cpu/passes.h"
#include "hlo/control.h"
#include "hlo/layers/attention.h"
#include "hlo/layers/convolution.h"
#include "hlo/layers/max_pooling.h"
#include "hlo/layers/recurrence.h"

namespace lazuli::cpu {
namespace {

Values each_widened(Values arrays) {
  std::ranges::transform(arrays, arrays.begin(), widened);
  return arrays;
}

/// XLA's convolution runs group by group, which is slow for groups of one channel. Those are sums
/// of shifted images, as long as that keeps the program short.
Values convolution_by_xla(const Convolve& how, const Values& operands) {
  constexpr int64_t most_shifts = 49;
  const Geometry& geometry = how.geometry;
  const bool sums_shifts = geometry.groups > 1 && operands[0].dim(-1) == geometry.groups &&
                           product(geometry.kernel) <= most_shifts;
  return sums_shifts ? Values{how.by_shifts(operands[0], operands[1])} : how.expand(operands);
}

Values unroll(const Instruction& instruction) {
  constexpr int64_t most_scores = 1 << 23;
  constexpr int64_t most_taps = 8;  // each makes the program longer
  const Values& operands = instruction.operands;
  if (const auto* how = instruction.as<Convolve>())
    return convolution_by_xla(*how, each_widened(operands));
  if (const auto* how = instruction.as<Attention>())
    return how->in_blocks(each_widened(operands), most_scores);
  if (const auto* how = instruction.as<MaxPool>()) return how->expand(operands);
  // Slices fuse into one vectorised loop, where reduce_window is a scalar one.
  if (const auto* how = instruction.as<FoldWindows>();
      how != nullptr && how->slide.size <= most_taps)
    return how->unrolled(operands);
  // Transposed once: with few rows, a product that reads its second operand across is slow.
  if (const auto* how = instruction.as<Recurrence>())
    return how->loop(operands, optimization_barrier({transpose(operands[3], {1, 0})})[0]);
  return {};
}

}  // namespace

void unroll_layers(Builder& program) { program.rewrite(unroll, Builder::Visits::new_ones_too); }

}  // namespace lazuli::cpu
