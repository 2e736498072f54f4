#include "cpu/kernels/indexed.h"

#include <cstring>

namespace lazuli::kernels {
namespace {

int64_t work_of(const IndexedRows& how) { return 8 * how.indices * (how.length * how.bytes + 16); }

}  // namespace

void gather_rows(const IndexedRows& how, const std::byte* table, const int64_t* indices,
                 std::byte* result, const Team& team) {
  const int64_t bytes = how.length * how.bytes;
  const Split shares(how.indices, team.tasks_for(work_of(how)));
  team.for_each(shares.count(), [&](int64_t share) {
    const Range own = shares[share];
    for (int64_t i = own.start; i < own.end(); ++i) {
      const int64_t row = std::clamp<int64_t>(indices[i], 0, how.rows - 1);
      std::memcpy(result + i * bytes, table + row * bytes, bytes);
    }
  });
}

// Each thread owns some of the table's rows, so the order of a row's updates never changes.
void scatter_rows(const IndexedRows& how, const std::byte* updates, const int64_t* indices,
                  std::byte* table, const Team& team) {
  const int64_t bytes = how.length * how.bytes;
  const Split shares(how.rows, team.tasks_for(work_of(how), 1));
  team.for_each(shares.count(), [&](int64_t share) {
    const Range own = shares[share];
    for (int64_t i = 0; i < how.indices; ++i) {
      if (indices[i] < own.start || indices[i] >= own.end()) continue;
      std::byte* const row = table + indices[i] * bytes;
      if (how.combine != nullptr) {
        how.combine(row, row, updates + i * bytes, nullptr, how.length);
      } else {
        std::memcpy(row, updates + i * bytes, bytes);
      }
    }
  });
}

}  // namespace lazuli::kernels
