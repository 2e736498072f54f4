#include "trace/layout.h"

#include <algorithm>
#include <array>

#include "hlo/sharding.h"
#include "lower/tensor.h"

namespace lazuli::trace {
namespace {

/// In the order of DType.
constexpr std::array scalar_types{
    c10::kBool,     c10::kByte,  c10::kUInt16, c10::kUInt32,       c10::kUInt64,
    c10::kChar,     c10::kShort, c10::kInt,    c10::kLong,         c10::kHalf,
    c10::kBFloat16, c10::kFloat, c10::kDouble, c10::kComplexFloat, c10::kComplexDouble};

}  // namespace

c10::ScalarType torch_type(DType dtype) { return scalar_types[static_cast<size_t>(dtype)]; }

std::optional<DType> xla_type(c10::ScalarType type) {
  const auto* found = std::ranges::find(scalar_types, type);
  if (found == scalar_types.end()) return std::nullopt;
  return static_cast<DType>(found - scalar_types.begin());
}

DType carrier_type(c10::ScalarType type) {
  return xla_type(type).value_or(unsigned_type(static_cast<int64_t>(c10::elementSize(type))));
}

Layout::Layout(c10::ScalarType dtype, Ints sizes, Ints strides)
    : dtype(dtype), sizes(std::move(sizes)), strides(std::move(strides)) {
  bytes = static_cast<int64_t>(c10::elementSize(dtype));
  hash.add(static_cast<uint64_t>(dtype));
  for (size_t i = 0; i < this->sizes.size(); ++i) {
    TORCH_CHECK(!__builtin_mul_overflow(bytes, this->sizes[i], &bytes),
                "Storage size calculation overflowed for ", describe(dtype, this->sizes));
    hash.add(this->sizes[i]);
    hash.add(this->strides[i]);
  }
}

hlo::Type Layout::stored_type() const {
  return {carrier_type(dtype), hlo::shape_of(hlo::pick(sizes, lower::memory_order(strides)))};
}

LayoutPtr dense_layout(c10::ScalarType dtype, const Ints& sizes, const Ints& strides) {
  return c10::make_intrusive<Layout>(
      dtype, sizes,
      lower::is_dense(sizes, strides) ? strides
                                      : lower::dense_strides(sizes, lower::memory_order(strides)));
}

LayoutPtr flat_layout(c10::ScalarType dtype, int64_t count) {
  return c10::make_intrusive<Layout>(dtype, Ints{count}, Ints{1});
}

LayoutPtr sharded_layout(const Layout& plain, hlo::ShardingPtr sharding) {
  auto layout = c10::make_intrusive<Layout>(plain);
  layout->hash.add(sharding->hash());
  layout->sharding = std::move(sharding);
  return layout;
}

std::string describe(c10::ScalarType dtype, const Ints& sizes) {
  const std::optional<DType> known = xla_type(dtype);
  std::string out = text(known ? name(*known) : c10::toString(dtype), '[', sizes, ']');
  std::erase(out, ' ');
  return out;
}

}  // namespace lazuli::trace
