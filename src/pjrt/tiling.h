#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lazuli::pjrt {

/// How XLA has split one result: `devices` is an array of shape `counts`, with one more axis for
/// copies. Both are empty if each device holds all of it.
struct Tiling {
  std::vector<int64_t> counts, devices;
};

/// From a serialised HloModuleProtoWithConfig: one for each result, or one for them all.
std::vector<Tiling> result_tilings(std::string_view module);

}  // namespace lazuli::pjrt
