// The sources of all random numbers. device/random.cpp shapes them into distributions.
#include "base/philox.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Value random_bits(Value key, const Shape& shape) {
  return reshape(philox(iota({product(shape)}, 0, DType::u64), bitcast(key, DType::u64)), shape);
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
