#include "base/literal.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace lazuli {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

template <class T>
void put(void* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

uint16_t bf16_bits(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

uint16_t f16_bits(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  // A mantissa that rounds up to 2048 carries into the exponent, as it should.
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  const int mantissa = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + mantissa);
}

}  // namespace

int64_t Literal::integer() const {
  if (category_ <= Category::integer) return integer_;
  if (std::isnan(real_)) return 0;
  if (real_ >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return real_ <= -0x1p63 ? std::numeric_limits<int64_t>::min() : static_cast<int64_t>(real_);
}

DType Literal::dtype() const {
  constexpr std::array widest{DType::pred, DType::s64, DType::f64, DType::c128};
  return widest[static_cast<size_t>(category_)];
}

bool Literal::fits(DType type) const {
  if (is_bool(type)) return true;
  if (imag_ != 0 && !is_complex(type)) return false;
  const double limit = largest_finite(real_type(type)).real();
  if (is_inexact(type)) {
    const auto part_fits = [&](double x) { return !std::isfinite(x) || std::fabs(x) <= limit; };
    return part_fits(real_) && part_fits(imag_);
  }
  // Negative integers wrap around into unsigned types.
  const bool wraps = is_unsigned(type) && category_ <= Category::integer;
  return real_ <= limit && real_ >= (wraps ? -limit : lowest(type).real());
}

void Literal::store(DType type, void* element) const {
  const auto single = static_cast<float>(real_);
  switch (type) {
    case DType::pred:
      return put(element, truth());
    case DType::f16:
      return put(element, f16_bits(single));
    case DType::bf16:
      return put(element, bf16_bits(single));
    case DType::f32:
      return put(element, single);
    case DType::f64:
      return put(element, real_);
    case DType::c64:
      return put(element, std::array{single, static_cast<float>(imag_)});
    case DType::c128:
      return put(element, std::array{real_, imag_});
    default: {
      static_assert(std::endian::native == std::endian::little);
      const int64_t whole = integer();
      std::memcpy(element, &whole, byte_size(type));
    }
  }
}

Literal largest_finite(DType type) {
  switch (type) {
    case DType::pred:
      return true;
    case DType::f16:
      return 65504.0;
    case DType::bf16:
      return 0x1.fep127;
    case DType::f32:
      return static_cast<double>(std::numeric_limits<float>::max());
    case DType::f64:
      return std::numeric_limits<double>::max();
    case DType::u64:
      return std::numeric_limits<int64_t>::max();  // all that a Literal holds
    default:
      return ~uint64_t{0} >> (64 - 8 * byte_size(type) + (is_unsigned(type) ? 0 : 1));
  }
}

Literal highest(DType type) {
  if (type == DType::u64) return -1;  // stored as all ones
  return is_floating(type) ? Literal(infinity) : largest_finite(type);
}

Literal lowest(DType type) {
  if (is_floating(type)) return -infinity;
  return is_bool(type) || is_unsigned(type) ? 0 : -largest_finite(type).integer() - 1;
}

}  // namespace lazuli
