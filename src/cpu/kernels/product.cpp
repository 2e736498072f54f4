// A block of the right operand is packed to stay in the second-level cache, and strips of the left
// one pass over it. Each element of the result is summed by one thread, in a fixed order.
#include "cpu/kernels/product.h"
#include "cpu/kernels/flipped.h"

#include <cstring>

namespace lazuli::kernels {
namespace {

constexpr int64_t deepest_block = 384;
constexpr int64_t rows_packed_at_once = 16 * strip_height;

Split column_blocks(Sizes sizes) {
  const int64_t depth = Split::at_most(sizes.depth, deepest_block).longest();
  return Split::at_most(sizes.columns, cached_floats() / depth, routines().panel_width);
}

/// Row `i` of `a` is row `i % strip_height` of the matrix `i / strip_height` strips further on.
void multiply_strips(Matrix a, int64_t strip_stride, Panels b, Rows c, Sizes sizes,
                     bool accumulate) {
  const auto multiply_strip = routines().multiply;
  const Segment whole{0, 0, sizes.depth};
  Strip strip{.columns = sizes.columns,
              .a_step = a.column_stride,
              .b = b.data,
              .b_step = b.step,
              .panel_stride = b.panel_stride,
              .segments = &whole,
              .segment_count = 1,
              .accumulate = accumulate};
  for (int64_t row = 0; row < sizes.rows; row += strip_height, a.data += strip_stride) {
    strip.rows = std::min<int64_t>(strip_height, sizes.rows - row);
    for (int64_t i = 0; i < strip.rows; ++i) {
      strip.a[i] = a.from(i, 0).data;
      strip.c[i] = c.from(row + i, 0).data;
    }
    multiply_strip(strip);
  }
}

bool needs_packing(Matrix a) {
  constexpr int64_t nearby = 64;  // columns that are no further apart share the cache well
  return a.row_stride == 1 && a.column_stride > nearby;
}

void prefetch(const float* row, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(row + i);
}

void multiply_block(Matrix a, Panels b, Rows c, Sizes sizes, bool accumulate) {
  if (!needs_packing(a)) return multiply_panels(a, b, c, sizes, accumulate);
  PackedStrips strips(rows_packed_at_once, sizes.depth);
  for (int64_t row = 0; row < sizes.rows; row += rows_packed_at_once) {
    const int64_t rows = std::min(rows_packed_at_once, sizes.rows - row);
    for (int64_t k = 0; k < sizes.depth; ++k) {
      strips.set_column(k, a.from(row, k).data, rows, a.from(row, k + 8).data);
    }
    strips.multiply(b, c.from(row, 0), {rows, sizes.columns, sizes.depth}, accumulate);
  }
}

/// Reads `b` once and in place, so few rows at a time that the processor's prefetcher follows. They
/// lie far apart, so that each continues where one of the last pass ended.
void multiply_streaming(Matrix a, Matrix b, Rows c, Sizes sizes, bool accumulate) {
  const bool is_narrow = b.row_stride <= 256;  // then neighbouring rows make one stream
  const int64_t at_once = is_narrow ? 64 : 8;
  const int64_t passes = divide_up(sizes.depth, at_once);
  const int64_t apart = is_narrow ? 1 : passes;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t k = is_narrow ? pass * at_once : pass;
    multiply_panels(
        {a.from(0, k).data, a.row_stride, apart * a.column_stride},
        {b.from(k, 0).data, apart * b.row_stride, routines().panel_width}, c,
        {sizes.rows, sizes.columns, std::min(at_once, divide_up(sizes.depth - k, apart))},
        accumulate || pass > 0);
  }
}

/// Widens `b` a cached block at a time, so that memory is read at its own size.
void multiply_narrow(Matrix a, const char* b, const Product& product, Rows c, Sizes sizes) {
  const auto [row_stride, column_stride] = std::pair(product.b.strides[2], product.b.strides[3]);
  const bool by_rows = column_stride == 1;
  if (row_stride == 1 && a.column_stride == 1 && sizes.rows == 1 &&
      sizes.depth % routines().lanes == 0) {
    return routines().narrow_dots(a.data, b, product.b_format, column_stride, c.data, sizes.columns,
                                  sizes.depth);
  }
  // A block for few rows stays in the first-level cache, and one that gets packed in the second.
  Sizes most{.columns = 128, .depth = deepest_block};
  if (has_few_rows(sizes)) most = {.columns = by_rows ? 2048 : 4, .depth = by_rows ? 8 : 2048};
  const Split depths = Split::at_most(sizes.depth, most.depth, 8);
  const Split columns =
      Split::at_most(sizes.columns, most.columns, std::min<int64_t>(most.columns, 64));
  const int64_t stride = odd_stride((by_rows ? columns : depths).longest());
  const Scratch wide((by_rows ? depths : columns).longest() * stride);
  const int64_t bytes = bytes_of(product.b_format);
  const Matrix block = by_rows ? Matrix{wide.data(), stride, 1} : Matrix{wide.data(), 1, stride};
  for (int64_t block_of_columns = 0; block_of_columns < columns.count(); ++block_of_columns) {
    const Range j = columns[block_of_columns];
    for (int64_t part = 0; part < depths.count(); ++part) {
      const Range k = depths[part];
      const char* corner = b + bytes * (k.start * row_stride + j.start * column_stride);
      for (int64_t line = 0; line < (by_rows ? k : j).size; ++line) {
        routines().widen(corner + bytes * line * (by_rows ? row_stride : column_stride),
                         product.b_format, wide.data() + line * stride, (by_rows ? j : k).size);
      }
      multiply(a.from(0, k.start), block, c.from(0, j.start), {sizes.rows, j.size, k.size},
               part > 0);
    }
  }
}

/// Whether threads had better share the sum than the result: if the result is small beside the
/// operands, or each would otherwise stream a piece of every row.
bool shares_depth(const Product& product) {
  const auto [rows, columns, depth] = product.sizes;
  if (product.outer * product.inner > 1 || rows * columns > 1 << 15) return false;
  return has_few_rows(product.sizes) ? product.b.strides[3] == 1 && depth >= 64 * rows
                                     : depth >= 8 * std::max(rows, columns);
}

}  // namespace

Panels pack_panels(Matrix b, int64_t depth, int64_t columns, float* to) {
  const Routines& simd = routines();
  const int64_t width = std::min(simd.panel_width, round_up(columns, simd.lanes));
  const int64_t at_once = b.column_stride == 1 ? 8 : depth;  // to read along the memory
  for (int64_t k = 0; k < depth; k += at_once) {
    for (int64_t j = 0; j < columns; j += width) {
      for (int64_t next = k + at_once; next < std::min(k + 2 * at_once, depth); ++next) {
        prefetch(b.from(next, j).data, width);
      }
      simd.copy(b.from(k, j), {to + j * depth + k * width, width}, std::min(at_once, depth - k),
                std::min(width, columns - j));
    }
  }
  return {to, width, width * depth};
}

void multiply_panels(Matrix a, Panels b, Rows c, Sizes sizes, bool accumulate) {
  multiply_strips(a, strip_height * a.row_stride, b, c, sizes, accumulate);
}

PackedStrips::PackedStrips(int64_t most_rows, int64_t most_depth)
    : strip_stride_(odd_stride(most_depth * strip_height)),
      memory_(divide_up(most_rows, strip_height) * strip_stride_) {}

void PackedStrips::set_column(int64_t k, const float* elements, int64_t rows,
                              const float* upcoming) {
  prefetch(upcoming, rows);
  float* to = memory_.data() + k * strip_height;
  for (; rows >= strip_height; rows -= strip_height) {
    std::memcpy(to, elements, strip_height * sizeof(float));
    to += strip_stride_;
    elements += strip_height;
  }
  for (int64_t i = 0; i < strip_height - 1; ++i) {
    if (i < rows) to[i] = elements[i];
  }
}

void PackedStrips::multiply(Panels b, Rows c, Sizes sizes, bool accumulate) const {
  multiply_strips({memory_.data(), 1, strip_height}, strip_stride_, b, c, sizes, accumulate);
}

void multiply(Matrix a, Matrix b, Rows c, Sizes sizes, bool accumulate) {
  const Routines& simd = routines();
  const auto [rows, columns, depth] = sizes;
  if (a.column_stride == 1 && b.row_stride == 1 && depth >= 2 * simd.lanes &&
      (has_few_rows(sizes) || columns <= simd.lanes / 2)) {
    return simd.dot_products(a, b, c, rows, columns, depth, accumulate);
  }
  if (b.column_stride == 1 && has_few_rows(sizes)) {
    return multiply_streaming(a, b, c, sizes, accumulate);
  }
  const Split depths = Split::at_most(depth, deepest_block);
  const Split blocks = column_blocks(sizes);
  const Scratch packed(depths.longest() * round_up(blocks.longest(), simd.panel_width));
  for (int64_t block = 0; block < blocks.count(); ++block) {
    const Range j = blocks[block];
    for (int64_t part = 0; part < depths.count(); ++part) {
      const Range k = depths[part];
      multiply_block(a.from(0, k.start),
                     pack_panels(b.from(k.start, j.start), k.size, j.size, packed.data()),
                     c.from(0, j.start), {rows, j.size, k.size}, accumulate || part > 0);
    }
  }
}

void make_tiles(Split& rows, Split& columns, int64_t copies, int64_t tasks, bool packs_both) {
  while (copies * rows.count() * columns.count() < tasks) {
    const bool by_rows =
        !columns.can_refine() || rows.longest() >= (packs_both ? 1 : 3) * columns.longest();
    Split& longer = by_rows ? rows : columns;
    if (!longer.can_refine()) return;
    longer = longer.refined();
  }
}

void multiply(const Product& product, const float* a, const void* b, float* c, const Team& team) {
  if (is_best_flipped(product)) return multiply_flipped(product, a, b, c, team);
  const Sizes sizes = product.sizes;
  const int64_t batch = product.outer * product.inner;
  const int64_t size = sizes.rows * sizes.columns;
  const bool streams = has_few_rows(sizes);
  const int64_t work = batch * std::max<int64_t>(sizes.rows, 16) *
                       std::max<int64_t>(sizes.columns, 16) * sizes.depth;
  const bool packs_both = needs_packing(matrix_at(a, product.a, 0, 0));
  const int64_t tasks = team.tasks_for(work, streams || packs_both ? 2 : 4);
  const Split depths(sizes.depth, shares_depth(product) ? tasks : 1, 32);
  Split rows(sizes.rows, 1, streams ? sizes.rows : strip_height);
  Split columns(sizes.columns, 1, routines().panel_width);
  make_tiles(rows, columns, batch * depths.count(), tasks, packs_both);
  const Scratch partial_sums((depths.count() - 1) * size);

  team.share(batch * depths.count() * rows.count() * columns.count(), work, [&](int64_t task) {
    const Range j = columns[take_digit(task, columns.count())];
    const Range i = rows[take_digit(task, rows.count())];
    const int64_t part = take_digit(task, depths.count());
    const Range k = depths[part];
    const int64_t outer = task / product.inner;
    const int64_t inner = task % product.inner;
    const Matrix left = matrix_at(a, product.a, outer, inner).from(i.start, k.start);
    const int64_t right = product.b.at({outer, inner, k.start, j.start});
    float* sums = part == 0 ? c + task * size : partial_sums.data() + (part - 1) * size;
    const Rows tile = Rows{sums, sizes.columns}.from(i.start, j.start);
    if (product.b_format == Format::f32) {
      multiply(left,
               {static_cast<const float*>(b) + right, product.b.strides[2], product.b.strides[3]},
               tile, {i.size, j.size, k.size});
    } else {
      multiply_narrow(left, static_cast<const char*>(b) + right * bytes_of(product.b_format),
                      product, tile, {i.size, j.size, k.size});
    }
  });
  for (int64_t part = 1; part < depths.count(); ++part) {
    routines().add(c, partial_sums.data() + (part - 1) * size, size);
  }
}

}  // namespace lazuli::kernels
