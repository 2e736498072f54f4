// The element types that XLA computes with.
#pragma once

#include <cstdint>
#include <string_view>

namespace lazuli {

enum class DType : uint8_t {
  pred,
  u8,
  u16,
  u32,
  u64,
  s8,
  s16,
  s32,
  s64,
  f16,
  bf16,
  f32,
  f64,
  c64,
  c128
};

/// The kinds of numbers, each of which can hold the ones before it.
enum class Category : uint8_t { boolean, integer, floating, complex };

constexpr Category category(DType type) {
  if (type == DType::pred) return Category::boolean;
  if (type <= DType::s64) return Category::integer;
  return type <= DType::f64 ? Category::floating : Category::complex;
}

constexpr bool is_bool(DType type) { return type == DType::pred; }
constexpr bool is_integer(DType type) { return category(type) == Category::integer; }
constexpr bool is_unsigned(DType type) { return type >= DType::u8 && type <= DType::u64; }
constexpr bool is_floating(DType type) { return category(type) == Category::floating; }
constexpr bool is_complex(DType type) { return category(type) == Category::complex; }
/// Floating or complex.
constexpr bool is_inexact(DType type) { return category(type) >= Category::floating; }
constexpr bool is_16_bit_float(DType type) { return type == DType::f16 || type == DType::bf16; }

/// The type of a complex number's parts; any other type is returned as it is.
constexpr DType real_type(DType type) {
  if (!is_complex(type)) return type;
  return type == DType::c64 ? DType::f32 : DType::f64;
}

constexpr DType complex_type(DType type) {
  return real_type(type) == DType::f64 ? DType::c128 : DType::c64;
}

int64_t byte_size(DType type);
DType unsigned_type(int64_t bytes);
DType signed_type(int64_t bytes);

/// XLA's name, such as "f32".
std::string_view name(DType type);
std::string_view mlir_name(DType type);

}  // namespace lazuli
