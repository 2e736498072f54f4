#pragma once

#include <cstddef>

namespace lazuli {

/// A base for the small objects that each op makes. They are freed in thousands and often by
/// another thread, which is malloc's slowest case, so they pass from thread to thread in bundles.
struct Pooled {
  static void* operator new(size_t size);  // NOLINT(misc-new-delete-overloads): it is sized
  static void operator delete(void* block, size_t size) noexcept;
};

}  // namespace lazuli
