// Weights of 16 and 8 bits are widened in registers, so memory is read at their own size.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

template <Format Bits>
struct Narrow {
  static constexpr int64_t bytes = Bits == Format::s8 ? 1 : 2;

  static Vector load(const char* from) {
    const auto* half = reinterpret_cast<const __m128i*>(from);
#ifdef __AVX512F__
    if constexpr (Bits == Format::s8) {
      return _mm512_maskz_cvtepi32_ps(0xFFFF,
                                      _mm512_maskz_cvtepi8_epi32(0xFFFF, _mm_loadu_si128(half)));
    }
    const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    if constexpr (Bits == Format::f16) return _mm512_maskz_cvtph_ps(0xFFFF, bits);
    return (Vector)((Integers)_mm512_maskz_cvtepu16_epi32(0xFFFF, bits) << 16);
#else
    if constexpr (Bits == Format::s8)
      return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64(half)));
    const __m128i bits = _mm_loadu_si128(half);
    if constexpr (Bits == Format::f16) return _mm256_cvtph_ps(bits);
    return (Vector)_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16);
#endif
  }

  static void widen(const char* from, float* to, int64_t count) {
    int64_t i = 0;
    for (; i + lanes <= count; i += lanes) {
      __builtin_prefetch(from + i * bytes + 2048);
      store(to + i, load(from + i * bytes));
    }
    if (i == count) return;
    char last[lanes * bytes] = {};
    __builtin_memcpy(last, from + i * bytes, (count - i) * bytes);
    Part{static_cast<int>(count - i)}.store(to + i, load(last));
  }

  template <int Streams>
  static void dot_tile(const float* a, const char* b, int64_t b_step, float* c, int64_t c_step,
                       int64_t depth) {
    constexpr int64_t in_a_line = 64 / bytes;
    Vector sums[Streams] = {};
    const auto add_terms = [&](int64_t k) __attribute__((always_inline)) {
      const Vector row = kernels::load(a + k);
#pragma GCC unroll 8
      for (int j = 0; j < Streams; ++j) sums[j] += row * load(b + j * b_step + k * bytes);
    };
    int64_t k = 0;
    for (; k + in_a_line <= depth; k += in_a_line) {
#pragma GCC unroll 8
      for (int j = 0; j < Streams; ++j) __builtin_prefetch(b + j * b_step + k * bytes + 768);
#pragma GCC unroll 8
      for (int64_t i = 0; i < in_a_line; i += lanes) add_terms(k + i);
    }
    for (; k < depth; k += lanes) add_terms(k);
#pragma GCC unroll 8
    for (int j = 0; j < Streams; ++j) c[j * c_step] = total(sums[j]);
  }

  static void dots(const float* a, const char* b, int64_t stride, float* c, int64_t columns,
                   int64_t depth) {
    constexpr int streams = 6;  // that lie far apart, as in `dot_products`
    const int64_t apart = columns / streams;
    const int64_t step = stride * bytes;
    for (int64_t j = 0; j < apart; ++j)
      dot_tile<streams>(a, b + j * step, apart * step, c + j, apart, depth);
    for (int64_t j = apart * streams; j < columns; ++j)
      dot_tile<1>(a, b + j * step, 0, c + j, 0, depth);
  }
};

template <class Visit>
void with_format(Format format, const Visit& visit) {
  if (format == Format::s8) return visit(Narrow<Format::s8>());
  format == Format::f16 ? visit(Narrow<Format::f16>()) : visit(Narrow<Format::bf16>());
}

inline void widen(const void* from, Format format, float* to, int64_t count) {
  with_format(format,
              [&](auto narrow) { narrow.widen(static_cast<const char*>(from), to, count); });
}

inline void narrow_dots(const float* a, const void* b, Format format, int64_t stride, float* c,
                        int64_t columns, int64_t depth) {
  with_format(format, [&](auto narrow) {
    narrow.dots(a, static_cast<const char*>(b), stride, c, columns, depth);
  });
}

}  // namespace
}  // namespace lazuli::kernels
