// Runs the steps of a formula on a block of elements that stays in registers.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

inline Vector square_root(Vector x) {
#ifdef __AVX512F__
  return _mm512_maskz_sqrt_ps(0xFFFF, x);
#else
  return _mm256_sqrt_ps(x);
#endif
}

template <int Vectors>
[[gnu::always_inline]] inline void run_block(const Step* steps, int64_t count, int64_t start,
                                             auto access) {
  Vector block[Vectors] = {};
  for (const Step* step = steps; step != steps + count; ++step) {
    float* const place = step->data + (start & step->follows);
    const auto each = [&](auto next) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) block[i] = next(block[i], place + i * lanes);
    };
    const auto with_operand = [&](auto next) __attribute__((always_inline)) {
      each([&](Vector x, const float* from) { return next(x, access.load(from)); });
    };
    switch (step->action) {
      case Step::load:
        with_operand([](Vector, Vector y) { return y; });
        break;
      case Step::store:
        each([&](Vector x, float* to) { return access.store(to, x), x; });
        break;
      case Step::prefetch:
        each([](Vector x, const float* at) { return __builtin_prefetch(at + 512), x; });
        break;
      case Step::add:
        with_operand([](Vector x, Vector y) { return x + y; });
        break;
      case Step::subtract:
        with_operand([](Vector x, Vector y) { return x - y; });
        break;
      case Step::subtract_from:
        with_operand([](Vector x, Vector y) { return y - x; });
        break;
      case Step::multiply:
        with_operand([](Vector x, Vector y) { return x * y; });
        break;
      case Step::divide:
        with_operand([](Vector x, Vector y) { return x / y; });
        break;
      case Step::divide_into:
        with_operand([](Vector x, Vector y) { return y / x; });
        break;
      case Step::negate:
        each([](Vector x, const float*) { return -x; });
        break;
      case Step::absolute:
        each([](Vector x, const float*) { return (Vector)((Integers)x & 0x7FFFFFFF); });
        break;
      case Step::square_root:
        each([](Vector x, const float*) { return square_root(x); });
        break;
    }
  }
}

inline void run_steps(const Step* steps, int64_t count, int64_t length) {
  constexpr int vectors = 8;
  static_assert(vectors * lanes <= Step::longest_block);
  int64_t done = 0;
  for (; done + vectors * lanes <= length; done += vectors * lanes) {
    run_block<vectors>(steps, count, done, Whole());
  }
  for_each_vector(length - done,
                  [&](int64_t i, auto access) { run_block<1>(steps, count, done + i, access); });
}

}  // namespace
}  // namespace lazuli::kernels
