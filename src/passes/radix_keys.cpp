#include "hlo/reduction.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

/// Unsigned integers that are in the same order as PyTorch has the elements in.
Value keys_of(Value x) {
  if (is_bool(x.dtype())) return cast(x, DType::u8);
  const DType bits = unsigned_type(byte_size(x.dtype()));
  if (x.dtype() == bits) return x;
  const Value sign_bit = constant(1, bits) << (8 * byte_size(bits) - 1);
  const Value raw = bitcast(x, bits);
  if (is_integer(x.dtype())) return raw ^ sign_bit;
  const Value size = raw & ~sign_bit;  // both zeros meet in the middle
  return select(is_nan(x), ~constant(0, bits),
                select(raw < sign_bit, sign_bit + size, sign_bit - size));
}

Values sort_by_keys(const Instruction& instruction) {
  const auto* how = instruction.as<Sort>();
  if (how == nullptr) return {};
  const Value x = instruction.operands[0];
  const int64_t axis = how->axis;
  if (x.empty() || x.size(axis) > highest(DType::s32).integer()) return {};
  const Value keys = how->descending ? ~keys_of(x) : keys_of(x);
  const auto sorted = [&](const Values& others) {
    return sort(joined({keys}, others), axis,
                [](const Values& a, const Values& b) { return a[0] < b[0]; });
  };
  // A radix sort moves one array beside the keys, so that holds both the element and its position.
  if (byte_size(x.dtype()) <= 4 && !is_bool(x.dtype())) {
    const Value packed = sorted(
        {cast(bitcast(x, keys.dtype()), DType::u64) << 32 | iota(x.shape(), axis, DType::u64)})[1];
    return {bitcast(cast(packed >> 32, keys.dtype()), x.dtype()),
            cast(packed & int64_t{0xFFFFFFFF}, DType::s64)};
  }
  Values places;
  for (int64_t each = 0; each < x.rank(); ++each) places.push_back(iota(x.shape(), each));
  places[axis] = cast(sorted({iota(x.shape(), axis, DType::s32)})[1], DType::s64);
  return {gather(x, all_axes(x), places), places[axis]};
}

}  // namespace

void sort_by_integer_keys(Builder& program) { program.rewrite(sort_by_keys); }

}  // namespace lazuli::passes
