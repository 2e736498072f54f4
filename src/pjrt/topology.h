#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lazuli::pjrt {

/// Compiles StableHLO for hardware that need not be there, such as the TPU topology "v6e:2x2", with
/// `chips` as its bounds on one host. Each program is partitioned over all of those chips. Returns
/// the compiler's error for each program, or an empty string.
std::vector<std::string> compile_for_topology(const std::string& library_path,
                                              const std::string& topology,
                                              const std::vector<int64_t>& chips,
                                              const std::vector<std::string>& programs);

}  // namespace lazuli::pjrt
