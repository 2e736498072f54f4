// Reading and writing whole rows of a matrix, as a list of indices says.
#pragma once

#include "cpu/kernels/elements.h"
#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// Both matrices are dense. `length` counts the elements of a row, and `bytes` is of each.
struct IndexedRows {
  int64_t rows = 0, indices = 0, length = 0, bytes = 0;
  ElementFunction combine = nullptr;  // of the old row and the new; null overwrites
};

/// An index outside the table takes its nearest row.
void gather_rows(const IndexedRows& how, const std::byte* table, const int64_t* indices,
                 std::byte* result, const Team& team);
/// In the order of the indices. One outside the table is skipped.
void scatter_rows(const IndexedRows& how, const std::byte* updates, const int64_t* indices,
                  std::byte* table, const Team& team);

}  // namespace lazuli::kernels
