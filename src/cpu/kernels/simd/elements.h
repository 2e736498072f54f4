// One operation along a row of elements, for each type.
#pragma once

#include "cpu/kernels/simd/formulas.h"
#include "cpu/kernels/simd/rows.h"

namespace lazuli::kernels {
namespace {

/// `Function` is a lambda without captures that takes up to three elements.
template <class Function, class T, class First = T>
void along(void* to, const void* a, const void* b, const void* c, int64_t count) {
  const auto* x = static_cast<const First*>(a);
  const auto* y = static_cast<const T*>(b);
  const auto* z = static_cast<const T*>(c);
  const auto at = [=](int64_t i) {
    if constexpr (requires { Function()(*x); }) {
      return Function()(x[i]);
    } else if constexpr (requires { Function()(*x, *y); }) {
      return Function()(x[i], y[i]);
    } else {
      return Function()(x[i], y[i], z[i]);
    }
  };
  auto* results = static_cast<decltype(at(0))*>(to);
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) results[i] = at(i);
}

template <class T, class First = T, class Function>
ElementFunction each(Function) {
  return along<Function, T, First>;
}

template <class Function>
ElementFunction each_vector(Function) {
  return [](void* to, const void* a, const void*, const void*, int64_t count) {
    for_each_vector(count, [=](int64_t i, auto access) {
      access.store(static_cast<float*>(to) + i,
                   Function()(access.load(static_cast<const float*>(a) + i)));
    });
  };
}

using Truth = uint8_t;

template <class T>
bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class T>
ElementFunction of_ordered(Operation operation) {
  switch (operation) {
    case Operation::maximum:
      return each<T>([](T a, T b) { return (a > b) | is_nan(a) ? a : b; });
    case Operation::minimum:
      return each<T>([](T a, T b) { return (a < b) | is_nan(a) ? a : b; });
    case Operation::equal:
      return each<T>([](T a, T b) -> Truth { return a == b; });
    case Operation::unequal:
      return each<T>([](T a, T b) -> Truth { return a != b; });
    case Operation::less:
      return each<T>([](T a, T b) -> Truth { return a < b; });
    case Operation::less_or_equal:
      return each<T>([](T a, T b) -> Truth { return a <= b; });
    case Operation::greater:
      return each<T>([](T a, T b) -> Truth { return a > b; });
    case Operation::greater_or_equal:
      return each<T>([](T a, T b) -> Truth { return a >= b; });
    default:
      return nullptr;
  }
}

/// For integers, `T` is unsigned so that it wraps around.
template <class T, class Ordered = T>
ElementFunction of_numbers(Operation operation) {
  switch (operation) {
    case Operation::add:
      return each<T>([](T a, T b) { return a + b; });
    case Operation::subtract:
      return each<T>([](T a, T b) { return a - b; });
    case Operation::multiply:
      return each<T>([](T a, T b) { return a * b; });
    case Operation::negate:
      return each<T>([](T a) { return -a; });
    default:
      return of_ordered<Ordered>(operation);
  }
}

template <class T, T AllBits>
ElementFunction of_bits(Operation operation, ElementFunction otherwise) {
  switch (operation) {
    case Operation::bit_and:
      return each<T>([](T a, T b) -> T { return a & b; });
    case Operation::bit_or:
      return each<T>([](T a, T b) -> T { return a | b; });
    case Operation::bit_xor:
      return each<T>([](T a, T b) -> T { return a ^ b; });
    case Operation::bit_not:
      return each<T>([](T a) -> T { return a ^ AllBits; });
    default:
      return otherwise;
  }
}

template <class T, class Signed>
ElementFunction of_integers(Operation operation) {
  if (operation == Operation::absolute)
    return each<T>([](T a) { return static_cast<Signed>(a) < 0 ? -a : a; });
  return of_bits<T, ~T{}>(operation, of_numbers<T, Signed>(operation));
}

/// The C library's functions are taken in double precision.
template <class T>
ElementFunction of_floats(Operation operation) {
  switch (operation) {
    case Operation::divide:
      return each<T>([](T a, T b) { return a / b; });
    case Operation::absolute:
      return each<T>([](T a) -> T { return __builtin_fabs(a); });
    case Operation::square_root:
      return each<T>([](T a) -> T { return __builtin_sqrt(a); });
    case Operation::reciprocal_root:
      return each<T>([](T a) { return 1 / static_cast<T>(__builtin_sqrt(a)); });
    case Operation::is_finite:
      return each<T>([](T a) -> Truth { return a * 0 == 0; });
    case Operation::exp:
      return each<T>([](T a) -> T { return __builtin_exp(a); });
    case Operation::tanh:
      return each<T>([](T a) -> T { return __builtin_tanh(a); });
    case Operation::logistic:
      return each<T>([](T a) -> T { return 1 / (1 + __builtin_exp(-a)); });
    case Operation::log:
      return each<T>([](T a) -> T { return __builtin_log(a); });
    case Operation::log1p:
      return each<T>([](T a) -> T { return __builtin_log1p(a); });
    case Operation::expm1:
      return each<T>([](T a) -> T { return __builtin_expm1(a); });
    case Operation::sine:
      return each<T>([](T a) -> T { return __builtin_sin(a); });
    case Operation::cosine:
      return each<T>([](T a) -> T { return __builtin_cos(a); });
    case Operation::erf:
      return each<T>([](T a) -> T { return __builtin_erf(a); });
    case Operation::power:
      return each<T>([](T a, T b) -> T { return __builtin_pow(a, b); });
    case Operation::floor:
      return each<T>([](T a) -> T { return __builtin_floor(a); });
    case Operation::ceil:
      return each<T>([](T a) -> T { return __builtin_ceil(a); });
    default:
      return of_numbers<T>(operation);
  }
}

inline ElementFunction of_single_floats(Operation operation) {
  switch (operation) {
    case Operation::exp:
      return each_vector([](Vector x) { return exp(x); });
    case Operation::tanh:
      return each_vector([](Vector x) { return x == 0 ? x : tanh(x); });
    case Operation::logistic:
      return each_vector([](Vector x) { return 1 / (1 + exp(-x)); });
    case Operation::erf:
      return each_vector([](Vector x) { return erf(x); });
    default:
      return of_floats<float>(operation);
  }
}

/// Calls `visit` with an unsigned integer of so many bytes.
template <class Visit>
auto with_width(int64_t bytes, const Visit& visit) {
  if (bytes >= 4) return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
  return bytes == 1 ? visit(uint8_t{}) : visit(uint16_t{});
}

inline ElementFunction element_function(Operation operation, DType dtype, int64_t bytes) {
  if (operation == Operation::select) {
    return with_width(bytes, []<class T>(T) {
      return each<T, Truth>([](Truth which, T a, T b) { return which != 0 ? a : b; });
    });
  }
  switch (dtype) {
    case DType::pred:
      return of_bits<Truth, 1>(operation, of_ordered<Truth>(operation));
    case DType::s32:
      return of_integers<uint32_t, int32_t>(operation);
    case DType::s64:
      return of_integers<uint64_t, int64_t>(operation);
    case DType::f32:
      return of_single_floats(operation);
    case DType::f64:
      return of_floats<double>(operation);
    default:
      return nullptr;
  }
}

template <class From>
ElementFunction conversion_from(DType to) {
  switch (to) {
    case DType::s32:
      return each<From>([](From a) { return static_cast<int32_t>(a); });
    case DType::s64:
      return each<From>([](From a) { return static_cast<int64_t>(a); });
    case DType::f32:
      return each<From>([](From a) { return static_cast<float>(a); });
    case DType::f64:
      return each<From>([](From a) { return static_cast<double>(a); });
    default:
      return nullptr;
  }
}

inline ElementFunction conversion(DType from, DType to) {
  if (from == DType::f32 && to == DType::bf16) {
    return each<float>([](float a) -> uint16_t {
      const auto bits = __builtin_bit_cast(uint32_t, a);
      return a != a ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    });
  }
  switch (from) {
    case DType::bf16:
      if (to != DType::f32) return nullptr;
      return each<uint16_t>([](uint16_t a) { return uint32_t{a} << 16; });
    case DType::pred:
    case DType::u8:
      return conversion_from<uint8_t>(to);
    case DType::s8:
      return conversion_from<int8_t>(to);
    case DType::s32:
      return conversion_from<int32_t>(to);
    case DType::s64:
      return conversion_from<int64_t>(to);
    case DType::f32:
      return conversion_from<float>(to);
    case DType::f64:
      return conversion_from<double>(to);
    default:
      return nullptr;
  }
}

/// The usual case, without the compiler's loops for the last few elements.
inline void move_words(Grid from, Grid to, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* source = reinterpret_cast<const float*>(from.data) + i * from.row_step;
    float* target = reinterpret_cast<float*>(to.data) + i * to.row_step;
    if (from.step == 1) {
      for_each_vector(columns, [&](int64_t j, auto access) {
        Vector x = access.load(source + j);
        asm("" : "+v"(x));  // rows are short: a call of memcpy would cost more
        access.store(target + j, x);
      });
    } else {
      int32_t bits = 0;  // which may be no number
      __builtin_memcpy(&bits, source, sizeof bits);
      const auto x = (Vector)(Integers{} + bits);
      for_each_vector(columns, [&](int64_t j, auto access) { access.store(target + j, x); });
    }
  }
}

/// Squares of 16 bytes a side. Each round interleaves the first half of the lines with the second.
template <int Bytes>
void transpose_squares(Grid from, Grid to, int64_t rows, int64_t columns) {
  constexpr int side = 16 / Bytes;
  for (int64_t j = 0; j < columns; j += side) {
    for (int64_t i = 0; i < rows; i += side) {
      __m128i lines[side];
      __m128i mixed[side];
      for (int k = 0; k < side; ++k)
        __builtin_memcpy(&lines[k], from.data + ((j + k) * from.step + i) * Bytes, 16);
      for (int round = 1; round < side; round *= 2) {
        for (int k = 0; k < side; k += 2) {
          const __m128i a = lines[k / 2];
          const __m128i b = lines[(k + side) / 2];
          mixed[k] = Bytes == 1 ? _mm_unpacklo_epi8(a, b) : _mm_unpacklo_epi16(a, b);
          mixed[k + 1] = Bytes == 1 ? _mm_unpackhi_epi8(a, b) : _mm_unpackhi_epi16(a, b);
        }
        __builtin_memcpy(lines, mixed, sizeof lines);
      }
      for (int k = 0; k < side; ++k)
        __builtin_memcpy(to.data + ((i + k) * to.row_step + j) * Bytes, &lines[k], 16);
    }
  }
}

inline void move_grid(const Grid& from, const Grid& to, int64_t rows, int64_t columns,
                      int64_t bytes) {
  if (bytes == 4 && to.step == 1 && (from.step == 0 || from.step == 1))
    return move_words(from, to, rows, columns);
  if (bytes == 4 && to.step == 1 && from.row_step == 1) {
    return copy({reinterpret_cast<const float*>(from.data), 1, from.step},
                {reinterpret_cast<float*>(to.data), to.row_step}, rows, columns);
  }
  if (bytes <= 2 && to.step == 1 && from.row_step == 1 && (rows | columns) * bytes % 16 == 0)
    return (bytes == 1 ? transpose_squares<1> : transpose_squares<2>)(from, to, rows, columns);
  with_width(bytes, [from, to, rows, columns]<class T>(T) {
    for (int64_t i = 0; i < rows; ++i) {
      const T* source = reinterpret_cast<const T*>(from.data) + i * from.row_step;
      T* target = reinterpret_cast<T*>(to.data) + i * to.row_step;
      if (to.step == 1 && from.step == 1) {
#pragma GCC ivdep
        for (int64_t j = 0; j < columns; ++j) target[j] = source[j];
      } else if (to.step == 1 && from.step == 0) {
        const T element = *source;
        for (int64_t j = 0; j < columns; ++j) target[j] = element;
      } else {
        for (int64_t j = 0; j < columns; ++j) target[j * to.step] = source[j * from.step];
      }
    }
  });
}

}  // namespace
}  // namespace lazuli::kernels
