// Copies of parts into a whole, row by row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// Copies the row-major `part` into `whole`, from the element at `starts` on.
void paste(const std::byte* part, std::span<const int64_t> part_sizes, std::byte* whole,
           std::span<const int64_t> whole_sizes, std::span<const int64_t> starts,
           int64_t element_bytes, const Team& team);

/// Fills each row of `whole` with a row of each part. `plan` is the size of an element and then,
/// for each part, the length of its rows, its offset, and its stride along each axis, the last 1.
void join(std::span<const int64_t> plan, std::span<const std::byte* const> parts, std::byte* whole,
          std::span<const int64_t> sizes, const Team& team);

}  // namespace lazuli::kernels
