// Elementwise work on strided arrays, a tile at a time, so that what lies between two operations
// never leaves the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "cpu/kernels/elements.h"
#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// Its values are numbered: first the loads, then the lines.
struct Loop {
  static constexpr int64_t most_axes = 6, most_values = 64;
  using Axes = std::array<int64_t, most_axes>;

  struct Access {
    enum class Kind : uint8_t { strided, dense, uniform };

    int64_t place = 0, offset = 0;  // it starts so many bytes after one of the pointers given
    int64_t bytes = 0;              // of an element
    Axes strides{};
    int64_t value = 0;  // that is stored
    Kind kind{};
  };

  struct Line {
    ElementFunction function = nullptr;
    std::array<int64_t, 3> operands{};
  };

  /// Orders the axes as the first store has them, and merges neighbours. Call it before `run`.
  void simplify();
  /// A store may overwrite a load of the same elements, and no other.
  void run(std::byte* const* places, const Team& team) const;

  static constexpr int64_t flat_tile = 512, flat_room = most_values * flat_tile * 8;
  /// Part of a loop without strided accesses, given where each load and then each store starts.
  void run_flat(std::byte* const* starts, int64_t length, std::byte* room) const;

  int64_t rank = 0, count = 1;
  Axes sizes{};  // once simplified, the innermost first
  std::vector<Access> loads, stores;
  std::vector<Line> lines;
};

}  // namespace lazuli::kernels
