// How much of the machine this process may use.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

namespace lazuli {

/// The tightest limits of the process's control groups, of either version, and of their parents.
struct ContainerLimits {
  static constexpr int64_t none = std::numeric_limits<int64_t>::max();

  /// Reads /proc and the groups' files as they lie under `root`.
  static ContainerLimits read(const std::string& root);

  int64_t bytes = none;
  int64_t cores = none;  // the quota of processor time, rounded up
};

/// The machine's memory, or the container's if that is less.
int64_t usable_memory();
int64_t core_quota();

/// The memory mappings that the process has, which takes milliseconds to count, and may have.
int64_t mapping_count();
int64_t most_mappings();

}  // namespace lazuli
