// Matrix products.
#pragma once

#include <array>

#include "cpu/kernels/routines.h"
#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// Elements of an array, as a view with `Rank` axes picks them.
template <size_t Rank>
struct Strided {
  int64_t offset = 0;
  std::array<int64_t, Rank> strides{};

  int64_t at(const std::array<int64_t, Rank>& index) const {
    int64_t place = offset;
    for (size_t i = 0; i < Rank; ++i) place += index[i] * strides[i];
    return place;
  }
};

inline Matrix matrix_at(const float* data, const Strided<4>& view, int64_t outer, int64_t inner) {
  return {data + view.at({outer, inner}), view.strides[2], view.strides[3]};
}

struct Sizes {
  int64_t rows = 0, columns = 0, depth = 0;
};

/// With so few rows, packing the right operand would take longer than the product.
inline bool has_few_rows(Sizes sizes) { return sizes.rows <= 2 * strip_height; }

/// [outer, inner, rows, depth] times [outer, inner, depth, columns]. The result is dense.
struct Product {
  int64_t outer = 1, inner = 1;
  Sizes sizes;
  Strided<4> a, b;
  Format b_format = Format::f32;  // a narrow one only if contiguous along one axis
};

void multiply(const Product& product, const float* a, const void* b, float* c, const Team& team);

/// `c = a b`, or `c += a b`, on this thread. No size is 0.
void multiply(Matrix a, Matrix b, Rows c, Sizes sizes, bool accumulate = false);

/// A right operand, as `Routines::multiply` reads it.
struct Panels {
  const float* data = nullptr;
  int64_t step = 0, panel_stride = 0;
};

/// Copies `b` to `to`, which holds `depth` rows of `columns` rounded up to whole panels.
Panels pack_panels(Matrix b, int64_t depth, int64_t columns, float* to);
/// Like `multiply`, for an `a` that is best read in place.
void multiply_panels(Matrix a, Panels b, Rows c, Sizes sizes, bool accumulate);

/// A left operand that comes column by column, in the order that `Routines::multiply` reads it.
class PackedStrips {
 public:
  PackedStrips(int64_t most_rows, int64_t most_depth);
  /// `upcoming` is a column that will be wanted soon.
  void set_column(int64_t k, const float* elements, int64_t rows, const float* upcoming);
  void multiply(Panels b, Rows c, Sizes sizes, bool accumulate) const;

 private:
  int64_t strip_stride_;
  Scratch memory_;
};

/// Refines the splits of a result's rows and columns until `copies` of it make about `tasks` tiles.
void make_tiles(Split& rows, Split& columns, int64_t copies, int64_t tasks,
                bool packs_both = false);

}  // namespace lazuli::kernels
