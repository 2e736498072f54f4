#pragma once

#include <span>
#include <string_view>

#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// One call of a kernel, from a program or from a recipe.
struct Call {
  std::span<const int64_t> numbers;  // the plan
  std::span<void* const> operands, results;
  const Team& team;

  template <class Plan>
  Plan plan() const;
  /// Null beyond the last.
  template <class Element = float>
  const Element* in(size_t i) const {
    return i < operands.size() ? static_cast<const Element*>(operands[i]) : nullptr;
  }
  template <class Element = float>
  Element* out(size_t i) const {
    return i < results.size() ? static_cast<Element*>(results[i]) : nullptr;
  }
};

using Kernel = void (*)(const Call&);

/// Null for those that only a program can call.
Kernel kernel_named(std::string_view name);

}  // namespace lazuli::kernels
