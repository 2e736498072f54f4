#include "ops/resampling.h"

#include <algorithm>

namespace lazuli::lower {
namespace {

/// Up to this many terms are added one by one, in one fused loop; more go through a reduction.
constexpr size_t most_unrolled_terms = 8;

/// The slices of `x` at `sources`, without a gather where they are evenly spaced or repeated.
Value slices_at(Value x, int64_t axis, const Ints& sources) {
  const int64_t count = std::ssize(sources);
  const int64_t first = sources[0];
  const int64_t repeats = std::ranges::count(sources, first);
  const int64_t step = repeats < count ? sources[repeats] - first : 1;
  const bool regular =
      step > 0 && count % repeats == 0 && std::ranges::all_of(range(count), [&](int64_t i) {
        return sources[i] == first + i / repeats * step;
      });
  if (regular) return repeat_each(narrow(x, axis, first, count / repeats, step), axis, repeats);
  const Value indices = constant(std::vector<Literal>(sources.begin(), sources.end()), DType::s32);
  return move_axis(gather(x, {axis}, {indices}), 0, axis);
}

/// Terms `begin` to `end` of each position, side by side along `axis`; 0 where it has fewer.
Value terms(Value x, int64_t axis, const Resampling& resampling, size_t begin, size_t end) {
  Ints sources;
  std::vector<Literal> weights;
  std::vector<Literal> present;
  for (const std::vector<Tap>& taps : resampling) {
    for (size_t i = begin; i < end; ++i) {
      const Tap tap = i < taps.size() ? taps[i] : Tap{};
      sources.push_back(tap.source);
      weights.emplace_back(tap.weight);
      present.emplace_back(i < taps.size());
    }
  }
  const auto all_equal = [](const std::vector<Literal>& numbers, double number) {
    return std::ranges::all_of(numbers, [&](const Literal& each) { return each.equals(number); });
  };
  Value result = slices_at(x, axis, sources);
  if (!all_equal(weights, weights[0].real())) {
    result = result * along(constant(weights, x.dtype()), axis, x.rank());
  } else if (!weights[0].equals(1)) {
    result = result * weights[0];
  }
  if (all_equal(present, 1)) return result;
  return select(along(constant(present, DType::pred), axis, x.rank()), result, 0);
}

}  // namespace

Value resample(Value x, int64_t axis, const Resampling& resampling) {
  size_t width = 1;
  for (const std::vector<Tap>& taps : resampling) width = std::max(width, taps.size());
  if (width > most_unrolled_terms) {
    Shape shape = with_dim(x.shape(), axis, width);
    shape.insert(shape.begin() + axis, resampling.size());
    return sum(reshape(terms(x, axis, resampling, 0, width), shape), {axis + 1});
  }
  Value total = terms(x, axis, resampling, 0, 1);
  for (size_t i = 1; i < width; ++i) total = total + terms(x, axis, resampling, i, i + 1);
  return total;
}

Resampling adjoint(const Resampling& resampling, int64_t sources) {
  Resampling transposed(sources);
  for (int64_t position = 0; position < std::ssize(resampling); ++position) {
    for (const Tap& tap : resampling[position]) {
      std::vector<Tap>& taps = transposed.at(tap.source);
      if (taps.empty() || taps.back().source != position) taps.push_back({position, 0});
      taps.back().weight += tap.weight;
    }
  }
  return transposed;
}

}  // namespace lazuli::lower
