// Short stretches are summed as floats and their sums as doubles, so the error does not grow with
// the length.
#include "cpu/kernels/reduction.h"

#include <array>
#include <cstring>
#include <vector>

namespace lazuli::kernels {
namespace {

constexpr int64_t widest_block = 1024;
constexpr int64_t work_per_element = 8;

Terms advanced(Terms terms, int64_t elements, int64_t centers) {
  for (Factor* factor : {&terms.a, &terms.b}) {
    if (factor->data != nullptr) factor->data += elements;
    if (factor->center != nullptr) factor->center += centers;
  }
  return terms;
}

/// Writes the sums of `length` rows to `totals`.
template <class Total>
void sum_block(const Terms& terms, int64_t length, int64_t stride, int64_t columns, Total* totals) {
  const Routines& simd = routines();
  if (stride == 1) {
    constexpr int64_t stretch = 1024;
    double total = 0;
    for (int64_t i = 0; i < length; i += stretch) {
      total += simd.sum_row(advanced(terms, i, 0), std::min(stretch, length - i));
    }
    *totals = static_cast<Total>(total);
    return;
  }
  constexpr int64_t stretch = 128;
  std::array<double, widest_block> exact;
  std::array<float, widest_block> sums;
  std::fill_n(exact.begin(), columns, 0);
  for (int64_t i = 0; i < length; i += stretch) {
    simd.sum_columns(advanced(terms, i * stride, 0), std::min(stretch, length - i), columns, stride,
                     sums.data());
    for (int64_t j = 0; j < columns; ++j) exact[j] += sums[j];
  }
  std::copy_n(exact.begin(), columns, totals);
}

}  // namespace

void sum(const Reduction& how, const Terms& terms, float* result, const Team& team) {
  const int64_t count = how.outer * how.inner;
  const int64_t work = count * how.length * work_per_element;
  if (how.inner == 1 && how.length <= widest_block) {
    const Split rows(how.outer, team.tasks_for(work));
    return team.for_each(rows.count(), [&](int64_t share) {
      const Range own = rows[share];
      routines().sum_rows(advanced(terms, own.start * how.length, own.start), own.size, how.length,
                          result + own.start);
    });
  }
  const Split columns = Split::at_most(how.inner, widest_block, 16);
  const int64_t blocks = how.outer * columns.count();
  const Split shares(how.length, divide_up(team.tasks_for(work), blocks), 32);
  const auto sum_share = [&](int64_t block, Range rows, auto* totals) {
    const int64_t outer = how.inner == 1 ? block : block / columns.count();
    const Range j = how.inner == 1 ? Range{0, 1} : columns[block % columns.count()];
    const int64_t place = outer * how.inner + j.start;
    sum_block(advanced(terms, (outer * how.length + rows.start) * how.inner + j.start, place),
              rows.size, how.inner, j.size, totals + place);
  };
  if (shares.count() == 1) {
    return team.share(blocks, work,
                      [&](int64_t block) { sum_share(block, {0, how.length}, result); });
  }
  std::vector<double> parts(shares.count() * count);
  team.share(shares.count() * blocks, work, [&](int64_t task) {
    sum_share(task % blocks, shares[task / blocks], parts.data() + task / blocks * count);
  });
  for (int64_t i = std::ssize(parts) - 1; i >= count; --i) parts[i - count] += parts[i];
  std::copy_n(parts.begin(), count, result);
}

void fold(const Reduction& how, ElementFunction combine, int64_t bytes, std::byte* x,
          std::byte* result) {
  const int64_t row = how.inner * bytes;
  for (int64_t i = 0; i < how.outer; ++i, x += how.length * row) {
    for (int64_t left = how.length; left > 1; left -= left / 2)
      combine(x, x, x + (left - left / 2) * row, nullptr, left / 2 * how.inner);
    std::memcpy(result + i * row, x, row);
  }
}

void extremes(const Extremes& how, const float* x, float* found, int32_t* positions,
              const Team& team) {
  const Routines& simd = routines();
  const Reduction& sizes = how.sizes;
  const float sign = how.smallest != 0 ? -1 : 1;
  const int64_t work = sizes.outer * sizes.length * sizes.inner * work_per_element;
  if (sizes.inner == 1) {
    return team.share(sizes.outer, work, [&](int64_t i) {
      const float* row = x + i * sizes.length;
      found[i] = sign * simd.largest(row, sizes.length, sign);
      if (how.with_positions == 0) return;
      positions[i] = static_cast<int32_t>(simd.find_extreme(row, sizes.length, found[i]));
      found[i] = row[positions[i]];
    });
  }
  const Split blocks = Split::at_most(sizes.inner, widest_block / 4, 16);
  team.share(sizes.outer * blocks.count(), work, [&](int64_t task) {
    const Range j = blocks[take_digit(task, blocks.count())];
    const int64_t place = task * sizes.inner + j.start;
    simd.column_extremes({x + task * sizes.length * sizes.inner + j.start, sizes.inner},
                         sizes.length, j.size, sign, found + place, positions + place);
  });
}

}  // namespace lazuli::kernels
