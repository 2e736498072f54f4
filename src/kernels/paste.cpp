#include "kernels/paste.h"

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

}  // namespace lazuli::kernels
