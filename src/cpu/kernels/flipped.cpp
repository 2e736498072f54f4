#include "cpu/kernels/flipped.h"

namespace lazuli::kernels {

bool is_best_flipped(const Product& product) {
  constexpr int64_t most_rows = 384;
  const auto [rows, columns, depth] = product.sizes;
  return product.outer * product.inner == 1 && product.b.strides[2] == 1 &&
         !has_few_rows(product.sizes) && rows <= most_rows && columns >= rows && depth >= 64 &&
         2 * rows * depth <= 3 * cached_floats();
}

void multiply_flipped(const Product& product, const float* a, const void* b, float* c,
                      const Team& team) {
  constexpr int64_t columns_at_once = 8 * strip_height;
  const Routines& simd = routines();
  const Sizes sizes = product.sizes;
  const int64_t height = round_up(sizes.rows, simd.lanes);
  const int64_t packed_size =
      sizes.depth * std::min(round_up(height, simd.panel_width), 2 * height);
  const Scratch packed(packed_size);
  if (height != sizes.rows) std::fill_n(packed.data(), packed_size, 0.0F);
  const Panels panels = pack_panels(matrix_at(a, product.a, 0, 0).transposed(), sizes.depth,
                                    sizes.rows, packed.data());
  const bool is_narrow = product.b_format != Format::f32;
  const int64_t bytes = bytes_of(product.b_format);
  const auto column_at = [&](int64_t j) {
    return static_cast<const char*>(b) + bytes * product.b.at({0, 0, 0, j});
  };
  const Segment whole{0, 0, sizes.depth};
  const Split blocks = Split::at_most(sizes.columns, columns_at_once, strip_height);
  team.share(blocks.count(), height * sizes.columns * sizes.depth, [&](int64_t block) {
    const Range j = blocks[block];
    const Scratch tile(blocks.longest() * height);
    const int64_t wide_stride = odd_stride(sizes.depth);
    const Scratch wide(is_narrow ? strip_height * wide_stride : 0);
    Strip strip{.columns = height,
                .b = panels.data,
                .b_step = panels.step,
                .panel_stride = panels.panel_stride,
                .segments = &whole,
                .segment_count = 1,
                .upcoming_step = strip_height * bytes};
    for (int64_t first = 0; first < j.size; first += strip_height) {
      strip.rows = std::min<int64_t>(strip_height, j.size - first);
      for (int64_t i = 0; i < strip.rows; ++i) {
        const char* column = column_at(j.start + first + i);
        float* widened = wide.data() + i * wide_stride;
        if (is_narrow) simd.widen(column, product.b_format, widened, sizes.depth);
        strip.a[i] = is_narrow ? widened : reinterpret_cast<const float*>(column);
        strip.c[i] = tile.data() + (first + i) * height;
      }
      strip.upcoming = column_at(j.start + first + strip_height);
      simd.multiply(strip);
    }
    simd.copy({tile.data(), 1, height}, {c + j.start, sizes.columns}, sizes.rows, j.size);
  });
}

}  // namespace lazuli::kernels
