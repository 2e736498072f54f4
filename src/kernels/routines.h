// The innermost loops, which alone are built once for each instruction set.
#pragma once

#include <cstdint>

namespace lazuli::kernels {

struct Matrix {
  const float* data = nullptr;
  int64_t row_stride = 0, column_stride = 1;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// A matrix to be written, whose rows are contiguous.
struct Rows {
  float* data = nullptr;
  int64_t stride = 0;

  Rows from(int64_t row, int64_t column) const { return {data + row * stride + column, stride}; }
  operator Matrix() const { return {data, stride, 1}; }
};

inline constexpr int strip_height = 6;

/// A stretch of the axis that a product sums over, and where it starts in the two operands.
struct Segment {
  int64_t a = 0, b = 0, depth = 0;
};

/// A few rows of `c = a b`. The rows may lie anywhere and the sum may jump, so a convolution reads
/// its image in place. The columns of `b` come in panels of `Routines::panel_width`.
struct Strip {
  int64_t rows = 0, columns = 0;
  const float* a[strip_height] = {};
  int64_t a_step = 1;
  const float* b = nullptr;
  int64_t b_step = 0, panel_stride = 0;
  const Segment* segments = nullptr;
  int64_t segment_count = 0;
  float* c[strip_height] = {};
  bool accumulate = false;
};

struct Routines {
  int64_t lanes, panel_width;

  void (*multiply)(const Strip&);
  /// `c[i][j]` is the sum over the segments of `a[i][segment.a + j] * b[segment.b + j]`.
  void (*multiply_channels)(const Strip&);
  /// Adds the sum over `i` of `a[i][segment.a + j] * c[i][j]` to `sums[segment.b + j]`.
  void (*correlate_channels)(const Strip&, float* sums);
  /// A product whose operands are both contiguous along the sum.
  void (*dot_products)(const Matrix& a, const Matrix& b, const Rows& c, int64_t rows,
                       int64_t columns, int64_t depth, bool accumulate);
  void (*copy)(const Matrix& from, const Rows& to, int64_t rows, int64_t columns);

  /// Ignores NaN.
  float (*largest)(const float* x, int64_t count);
  /// Replaces `x` by `exp(x - shift)`, and returns the sum of that.
  float (*exponentiate)(float* x, int64_t count, float shift);
  /// `y = (y + shift) * factor`, times `x` if that is given.
  void (*rescale)(float* y, int64_t count, float shift, float factor, const float* x);
  /// `y += x`.
  void (*add)(float* y, const float* x, int64_t count);
};

extern const Routines avx2_routines, avx512f_routines;

/// Whether this processor has routines, and XLA_CPU_KERNELS allows them.
bool available();
const Routines& routines();

}  // namespace lazuli::kernels
