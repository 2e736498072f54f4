#include "base/dtype.h"

#include <array>
#include <bit>

namespace lazuli {
namespace {

struct Facts {
  std::string_view name, mlir_name;
  int64_t bytes;
};

const Facts& facts(DType type) {
  static constexpr auto table = std::to_array<Facts>({
      {"pred", "i1", 1},
      {"u8", "ui8", 1},
      {"u16", "ui16", 2},
      {"u32", "ui32", 4},
      {"u64", "ui64", 8},
      {"s8", "i8", 1},
      {"s16", "i16", 2},
      {"s32", "i32", 4},
      {"s64", "i64", 8},
      {"f16", "f16", 2},
      {"bf16", "bf16", 2},
      {"f32", "f32", 4},
      {"f64", "f64", 8},
      {"c64", "complex<f32>", 8},
      {"c128", "complex<f64>", 16},
  });
  return table[static_cast<size_t>(type)];
}

DType widened(DType one_byte, int64_t bytes) {
  return static_cast<DType>(static_cast<int>(one_byte) +
                            std::countr_zero(static_cast<uint64_t>(bytes)));
}

}  // namespace

int64_t byte_size(DType type) { return facts(type).bytes; }
DType unsigned_type(int64_t bytes) { return widened(DType::u8, bytes); }
DType signed_type(int64_t bytes) { return widened(DType::s8, bytes); }
std::string_view name(DType type) { return facts(type).name; }
std::string_view mlir_name(DType type) { return facts(type).mlir_name; }

}  // namespace lazuli
