// As in reduction.cpp, short stretches are summed as floats and their sums as doubles.
#include "cpu/kernels/normalization.h"

#include <cmath>
#include <vector>

namespace lazuli::kernels {
namespace {

constexpr int64_t stretch = 1024;

int64_t work_of(const Normalization& how) { return 32 * how.rows * (how.length + 16); }

/// Adds up `part(start, count)` over a row.
template <class Part>
double total_of(int64_t length, const Part& part) {
  double total = 0;
  for (int64_t i = 0; i < length; i += stretch) total += part(i, std::min(stretch, length - i));
  return total;
}

}  // namespace

void layer_norm(const Normalization& how, const float* x, const float* weight, const float* bias,
                float epsilon, const Normalized& results, const Team& team) {
  const Routines& simd = routines();
  const auto length = static_cast<double>(how.length);
  team.share(how.rows, work_of(how), [&](int64_t i) {
    const float* row = x + i * how.length;
    const auto sum = [&](int64_t at, int64_t count) { return simd.sum_row({{row + at}}, count); };
    const auto center = static_cast<float>(total_of(how.length, sum) / length);
    const auto squares = [&](int64_t at, int64_t count) {
      return simd.sum_row({{row + at, &center}, {row + at, &center}}, count);
    };
    const auto variance = static_cast<float>(total_of(how.length, squares) / length);
    results.centers[i] = center;
    results.scales[i] = 1 / std::sqrt(variance + epsilon);
    simd.normalize(row, center, results.scales[i], weight, bias, results.output + i * how.length,
                   how.length);
  });
}

void layer_norm_gradients(const Normalization& how, const NormGradient& all, const Team& team) {
  constexpr int64_t rows_at_once = 128;
  const Routines& simd = routines();
  const int64_t length = how.length;
  const Split shares(how.rows, team.tasks_for(work_of(how), 2));
  std::vector<double> totals(shares.count() * 2 * length);
  team.for_each(shares.count(), [&](int64_t share) {
    const Scratch sums(2 * length);
    const Range own = shares[share];
    for (int64_t first = own.start; first < own.end(); first += rows_at_once) {
      std::fill_n(sums.data(), 2 * length, 0.0F);
      for (int64_t i = first; i < std::min(first + rows_at_once, own.end()); ++i) {
        simd.normalize_back(
            {all.grad + i * length, all.input + i * length, all.center + i, all.scale + i,
             all.weight, all.grad_input + i * length, sums.data(), sums.data() + length},
            length);
      }
      for (int64_t j = 0; j < 2 * length; ++j) totals[share * 2 * length + j] += sums.data()[j];
    }
  });
  for (int64_t i = std::ssize(totals) - 1; i >= 2 * length; --i)
    totals[i - 2 * length] += totals[i];
  std::copy_n(totals.begin(), length, all.grad_weight);
  std::copy_n(totals.begin() + length, length, all.grad_bias);
}

void softmax(const Normalization& how, const float* x, float* maxima, float* totals, float* weights,
             const Team& team) {
  const Routines& simd = routines();
  team.share(how.rows, work_of(how), [&](int64_t i) {
    alignas(64) float unwanted[stretch];
    const float* row = x + i * how.length;
    float* powers = weights != nullptr ? weights + i * how.length : nullptr;
    const float peak = maxima[i] = simd.largest(row, how.length, 1);
    totals[i] = static_cast<float>(total_of(how.length, [&](int64_t at, int64_t count) {
      return simd.exponentiate(row + at, powers != nullptr ? powers + at : unwanted, count, peak);
    }));
    if (powers != nullptr) simd.rescale(powers, how.length, 0, 1 / totals[i], nullptr);
  });
}

}  // namespace lazuli::kernels
