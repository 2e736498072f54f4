// Strided arrays at a recipe's places, and the instructions that only look at one differently.
#pragma once

#include <optional>

#include "hlo/value.h"

namespace lazuli::cpu {

struct Array {
  static Array dense(int64_t place, int64_t offset, const hlo::Type& type);

  int64_t count() const { return hlo::product(sizes); }
  bool is_dense() const;
  /// Whether the two have each element at the same address.
  bool coincides_with(const Array& other) const;
  Array transposed(const hlo::Ints& permutation) const;
  std::optional<Array> reshaped(const hlo::Ints& shape) const;

  int64_t place = 0;
  int64_t offset = 0;  // in bytes
  DType dtype{};
  hlo::Ints sizes, strides;
};

/// Where an array starts, which is all that a step keeps of it.
struct Address {
  explicit Address(const Array& array) : place(array.place), offset(array.offset) {}

  template <class Element = std::byte>
  Element* in(std::byte* const* places) const {
    return reinterpret_cast<Element*>(places[place] + offset);
  }

  int64_t place, offset;
};

bool is_view(const hlo::Instruction& instruction);
/// The result of such an instruction. Null for a reshape that needs a copy.
std::optional<Array> view_of(Array operand, const hlo::Instruction& view);

}  // namespace lazuli::cpu
