#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/work.h"

namespace lazuli::kernels {

/// Copies the row-major `part` into `whole`, from the element at `starts` on.
void paste(const std::byte* part, std::span<const int64_t> part_sizes, std::byte* whole,
           std::span<const int64_t> whole_sizes, std::span<const int64_t> starts,
           int64_t element_bytes, const Team& team);

}  // namespace lazuli::kernels
