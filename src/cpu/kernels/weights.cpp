#include "cpu/kernels/weights.h"

namespace lazuli::kernels {

Filter::Filter(const Convolution& how, Direction direction, const float* weight, int64_t group)
    : first_(Matrix{weight + how.weight.offset, how.weight.strides[0], how.weight.strides[1]}.from(
          group * how.outputs, 0)),
      tap_stride_(how.weight.strides[2]),
      taps_(how.taps()) {
  if (direction == Direction::forward) first_ = first_.transposed();
}

Filter Filter::from(int64_t row, int64_t column) const {
  Filter rest = *this;
  rest.first_ = first_.from(row, column);
  return rest;
}

Lookahead Filter::lookahead(Range rows, Range columns, int64_t turns) const {
  if (first_.row_stride != taps_) return {};
  return {first_.from(rows.start, columns.start).data, columns.size, rows.size * taps_,
          first_.column_stride, turns};
}

void Filter::pack(int64_t depth, int64_t columns, int64_t width, int64_t tap_stride,
                  float* to) const {
  const auto copy = routines().copy;
  if (tap_stride_ == 1 && taps_ >= 4) {
    const auto pack_row = [&](int64_t k, int64_t j) {
      copy({first_.from(k, j).data, 1, first_.column_stride},
           {to + j / width * taps_ * tap_stride + k * width, tap_stride}, taps_,
           std::min(width, columns - j));
    };
    // Large weights come from memory, so the inner loop follows their order.
    if (first_.row_stride < first_.column_stride) {
      for (int64_t j = 0; j < columns; j += width) {
        for (int64_t k = 0; k < depth; ++k) pack_row(k, j);
      }
    } else {
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < columns; j += width) pack_row(k, j);
      }
    }
    return;
  }
  for (int64_t j = 0; j < columns; j += width, to += taps_ * tap_stride) {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      copy({first_.from(0, j).data + tap * tap_stride_, first_.row_stride, first_.column_stride},
           {to + tap * tap_stride, width}, depth, std::min(width, columns - j));
    }
  }
}

WeightSums::WeightSums(const Convolution& how, int64_t shares, float* result)
    : how_(how),
      shares_(shares),
      row_length_(how.taps() * how.inputs),
      size_(how.groups * how.outputs * row_length_),
      result_(result),
      others_((shares - 1) * size_) {}

Rows WeightSums::of(int64_t share) const {
  return {share == 0 ? result_ : others_.data() + (share - 1) * size_, row_length_};
}

void WeightSums::finish(const Team& team) const {
  const Routines& simd = routines();
  team.share(how_.groups * how_.outputs, 16 * size_, [&](int64_t i) {
    float* row = of(0).from(i, 0).data;
    for (int64_t share = 1; share < shares_; ++share) {
      simd.add(row, of(share).from(i, 0).data, row_length_);
    }
    if (how_.taps() == 1) return;
    const Scratch copy(row_length_);
    std::copy_n(row, row_length_, copy.data());
    simd.copy({copy.data(), 1, how_.inputs}, {row, how_.taps()}, how_.inputs, how_.taps());
  });
}

}  // namespace lazuli::kernels
