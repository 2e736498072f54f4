#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/intrusive_ptr.h>

#include <memory>
#include <optional>

#include "base/hash.h"
#include "hlo/value.h"

namespace lazuli::hlo {
class Sharding;
}

namespace lazuli::trace {

using hlo::Ints;

c10::ScalarType torch_type(DType dtype);
/// Null for the types that XLA does not compute with here, such as complex32 and the 8-bit floats.
std::optional<DType> xla_type(c10::ScalarType type);
/// The type that holds the elements in a program: for those others, an integer of their size.
DType carrier_type(c10::ScalarType type);

/// What a storage holds: a dense array, with its axes in some order.
struct Layout : c10::intrusive_ptr_target {
  Layout(c10::ScalarType dtype, Ints sizes, Ints strides);

  /// The array as a program sees it, with its axes in the order of memory.
  hlo::Type stored_type() const;

  c10::ScalarType dtype;
  Ints sizes, strides;
  int64_t bytes = 0;
  std::shared_ptr<const hlo::Sharding> sharding;  // of the stored array, if it has been marked
  Hash hash;
};

using LayoutPtr = c10::intrusive_ptr<Layout>;

/// A layout that keeps `strides` if they are dense, and else only their order.
LayoutPtr dense_layout(c10::ScalarType dtype, const Ints& sizes, const Ints& strides);
LayoutPtr flat_layout(c10::ScalarType dtype, int64_t count);
LayoutPtr sharded_layout(const Layout& plain, std::shared_ptr<const hlo::Sharding> sharding);

/// Such as "f32[2,3]".
std::string describe(c10::ScalarType dtype, const Ints& sizes);

}  // namespace lazuli::trace
