#include "cpu/kernels/paste.h"

#include <cstring>
#include <numeric>

namespace lazuli::kernels {

void paste(const std::byte* part, std::span<const int64_t> part_sizes, std::byte* whole,
           std::span<const int64_t> whole_sizes, std::span<const int64_t> starts,
           int64_t element_bytes, const Team& team) {
  const int64_t last = std::ssize(part_sizes) - 1;
  const int64_t row_bytes = part_sizes[last] * element_bytes;
  const int64_t rows =
      std::reduce(part_sizes.begin(), part_sizes.end() - 1, int64_t{1}, std::multiplies());
  team.share(rows, 4 * rows * row_bytes, [&](int64_t row) {
    int64_t offset = starts[last];
    int64_t stride = whole_sizes[last];
    for (int64_t axis = last - 1, rest = row; axis >= 0; rest /= part_sizes[axis--]) {
      offset += (starts[axis] + rest % part_sizes[axis]) * stride;
      stride *= whole_sizes[axis];
    }
    std::memcpy(whole + offset * element_bytes, part + row * row_bytes, row_bytes);
  });
}

void join(std::span<const int64_t> plan, std::span<const std::byte* const> parts, std::byte* whole,
          std::span<const int64_t> sizes, const Team& team) {
  const int64_t element_bytes = plan[0];
  const int64_t last = std::ssize(sizes) - 1;
  const int64_t row_bytes = sizes[last] * element_bytes;
  const int64_t rows = std::reduce(sizes.begin(), sizes.end() - 1, int64_t{1}, std::multiplies());
  // The rows along the last axis but one are evenly spaced, so runs of them share their set-up.
  const int64_t height = last > 0 ? sizes[last - 1] : 1;
  const Split runs = Split::at_most(height, (16 << 10) / row_bytes);
  team.share(rows / height * runs.count(), 4 * rows * row_bytes, [&](int64_t task) {
    const Range run = runs[take_digit(task, runs.count())];
    const int64_t first_row = task * height + run.start;
    std::byte* to = whole + first_row * row_bytes;
    for (size_t part = 0; part < parts.size(); ++part) {
      const int64_t* entry = &plan[1 + part * (2 + sizes.size())];
      const int64_t* strides = entry + 2;
      const int64_t bytes = entry[0] * element_bytes;
      int64_t offset = entry[1];
      for (int64_t axis = last - 1, rest = first_row; axis >= 0; --axis)
        offset += take_digit(rest, sizes[axis]) * strides[axis];
      for (int64_t i = 0; i < run.size; ++i, offset += last > 0 ? strides[last - 1] : 0)
        std::memcpy(to + i * row_bytes, parts[part] + offset * element_bytes, bytes);
      to += bytes;
    }
  });
}

}  // namespace lazuli::kernels
