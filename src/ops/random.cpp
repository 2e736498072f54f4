// The sources of all random numbers. device/composites/random.cpp shapes them into distributions.
#include "base/philox.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

/// The words lie in the low halves of u64s, which saves converting them for each product.
Value random_bits(Value signed_key, const Shape& shape) {
  constexpr uint64_t low_half = 0xFFFFFFFF;
  const Value key = bitcast(signed_key, DType::u64);
  const Value index = iota({product(shape)}, 0, DType::u64);
  Value left = index & low_half;
  Value right = (index ^ key) >> 32;
  for (uint32_t round = 0; round < philox::rounds; ++round) {
    const Value product = left * philox::multiplier;
    left = ((product >> 32) ^ (key + round * philox::key_step) ^ right) & low_half;
    right = product;
  }
  return reshape((left << 32) | (right & low_half), shape);
}

Value uniform(Value key, const Shape& shape, DType dtype) {
  require(dtype == DType::f32 || dtype == DType::f64, "f32 or f64");
  const int digits = dtype == DType::f64 ? 53 : 24;
  // Processors convert signed integers faster.
  const Value whole = cast(random_bits(key, shape) >> (64 - digits), signed_type(byte_size(dtype)));
  return cast(whole, dtype) * (1 / static_cast<double>(int64_t{1} << digits));
}

Value random_integers(Value key, const Shape& shape, Value first, Value count) {
  const Value bits = random_bits(key, shape);
  const Value modulus = bitcast(cast(count, DType::s64), DType::u64);
  return bitcast(select(eq(modulus, 0), bits, bits % modulus), DType::s64) + first;
}

const Register registered{
    {"lazuli::uniform", uniform},
    {"lazuli::random_integers", random_integers},
};

}  // namespace
}  // namespace lazuli::lower
