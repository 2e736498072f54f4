// The innermost loops, which alone are built once for each instruction set.
#pragma once

#include <cstdint>

#include "cpu/kernels/elements.h"
#include "hlo/layers/recurrent_cell.h"

namespace lazuli::kernels {

using hlo::Cell;
using hlo::gate_count;
using hlo::RecurrentStep;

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
  /// Memory to fetch meanwhile, so many bytes for each term of the sum.
  const char* upcoming = nullptr;
  int64_t upcoming_step = 0;
};

/// An array less its centre, which is the same all along a sum. A null centre is 0.
struct Factor {
  const float *data = nullptr, *center = nullptr;
};

/// What a sum adds up: `a`, times `b` if that has data.
struct Terms {
  Factor a, b;
};

/// The rows that one sequence has in one step of a recurrent layer.
struct CellStep {
  const float *from_input, *hidden_before, *memory_before, *bias;
  float *hidden, *memory;
  float* from_hidden;  // gets the bias added
};

struct CellGradient {
  const float *grad_hidden_output, *grad_memory_output;
  const float *from_input, *from_hidden, *hidden_before, *memory_before;
  float *grad_hidden, *grad_memory;           // from the next step, and then for the one before
  float *grad_from_input, *grad_from_hidden;  // the same row, but for a GRU
};

/// One row of a layer norm's backward pass. The parameters' gradients are added to.
struct NormGradient {
  const float *grad, *input, *center, *scale, *weight;
  float *grad_input, *grad_weight, *grad_bias;
};

struct Stream {
  const float* data;
  int64_t follows;  // all ones if `data` is an array; 0 if it is one vector, used again and again
};

/// What a formula does next with the block of elements that it holds in registers.
struct Step {
  static constexpr int64_t longest_block = 128;

  enum Action : uint8_t {
    load,
    store,
    prefetch,
    add,
    subtract,
    subtract_from,
    multiply,
    divide,
    divide_into,
    negate,
    absolute,
    square_root,
  };

  Action action;
  float* data;
  int64_t follows;  // as in a Stream
};

/// Maps one square of pixels to another, for `count` channels. Those that collect return whether
/// all results are finite.
using Transform = bool (*)(const float* const* from, float* const* to, int64_t count);

enum class Format : int64_t { f32, bf16, f16, s8 };

constexpr int64_t bytes_of(Format format) {
  return format == Format::f32 ? 4 : format == Format::s8 ? 1 : 2;
}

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
  /// One row times columns of a narrow format that lie `stride` apart. `depth` is whole vectors.
  void (*narrow_dots)(const float* a, const void* b, Format format, int64_t stride, float* c,
                      int64_t columns, int64_t depth);
  void (*copy)(const Matrix& from, const Rows& to, int64_t rows, int64_t columns);
  void (*widen)(const void* from, Format format, float* to, int64_t count);

  /// Of `x` times `sign`; NaN if there is one.
  float (*largest)(const float* x, int64_t count, float sign);
  /// The first position of `extreme` or of a NaN.
  int64_t (*find_extreme)(const float* x, int64_t count, float extreme);
  /// For each column, the first element that is NaN or, times `sign`, the largest.
  void (*column_extremes)(const Matrix& x, int64_t rows, int64_t columns, float sign,
                          float* extremes, int32_t* positions);
  /// `y = exp(x - shift)`, and returns the sum of that. `y` may be `x`.
  float (*exponentiate)(const float* x, float* y, int64_t count, float shift);
  /// `y = (y + shift) * factor`, times `x` if that is given.
  void (*rescale)(float* y, int64_t count, float shift, float factor, const float* x);
  /// `y += x`.
  void (*add)(float* y, const float* x, int64_t count);

  /// `y = function(a, b)`, for a function of whole vectors.
  void (*map)(void* function, Stream a, Stream b, float* y, int64_t start, int64_t count);
  void (*normalize)(const float* x, float center, float scale, const float* weight,
                    const float* bias, float* y, int64_t count);
  void (*normalize_back)(const NormGradient&, int64_t count);
  void (*run_steps)(const Step* steps, int64_t count, int64_t length);

  /// These two give null for what they lack. `bytes` is the size of an element.
  ElementFunction (*element_function)(Operation, DType, int64_t bytes);
  ElementFunction (*conversion)(DType from, DType to);
  void (*move_grid)(const Grid& from, const Grid& to, int64_t rows, int64_t columns, int64_t bytes);

  float (*sum_row)(const Terms&, int64_t count);
  /// Of rows that follow each other, each with a centre of its own.
  void (*sum_rows)(const Terms&, int64_t rows, int64_t length, float* sums);
  void (*sum_columns)(const Terms&, int64_t rows, int64_t columns, int64_t stride, float* sums);
  /// For each channel, the first maximum or the last NaN among the pixels of `window`.
  void (*choose_maxima)(const float* image, int64_t channels, const int32_t* window, int64_t count,
                        float* maxima, int32_t* indices);

  void (*step_cell)(Cell, int64_t width, const CellStep&);
  void (*step_cell_back)(Cell, int64_t width, const CellGradient&);

  struct {
    Transform spread_input, spread_filter, spread_output, collect_output, collect_filter;
  } winograd;
};

extern const Routines avx2_routines, avx512f_routines;

/// Whether this processor has routines, and XLA_CPU_KERNELS allows them.
bool available();
const Routines& routines();
/// Whether the processor multiplies bf16 itself, which PyTorch's kernels use and ours do not.
bool has_bf16_products();

}  // namespace lazuli::kernels
