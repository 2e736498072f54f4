// What the factorisations and solvers share. Matrices lie in the last two axes.
#pragma once

#include "hlo/linalg.h"
#include "lower/lowering.h"

namespace lazuli::lower {

inline Shape batch_of(Value matrices) {
  require(matrices.rank() >= 2, "matrices");
  return pick(matrices.shape(), range(matrices.rank() - 2));
}

inline Shape matrix_of(Value matrices) { return {matrices.dim(-2), matrices.dim(-1)}; }
inline Value transposed(Value a) { return swap_axes(a, a.rank() - 2, a.rank() - 1); }
inline Value adjoint(Value a) { return conj(transposed(a)); }
inline Value rows(Value a) { return iota(matrix_of(a), 0); }
inline Value columns(Value a) { return iota(matrix_of(a), 1); }

/// As LAPACK leaves them.
inline Tensor column_major(Value a) {
  return in_order(a, joined(range(a.rank() - 2), {a.rank() - 1, a.rank() - 2}));
}

/// XLA's factorisations keep up with LAPACK only on small matrices.
inline void prefer_lapack_if_large(Value a) {
  if (a.size(-1) > 32) as_last_resort("a small matrix");
}

inline Value diagonal(Value a) {
  return sum(select(eq(rows(a), columns(a)), a, 0), {a.rank() - 1});
}

/// `a` with the batch axes that it and `b` broadcast to.
inline Value batched_with(Value a, Value b) {
  return broadcast_to(a, joined(broadcast_shapes(batch_of(a), batch_of(b)), matrix_of(a)));
}

inline Value solve(Value a, Value b, Triangular how) {
  return triangular_solve(batched_with(a, b), batched_with(b, a), how);
}

}  // namespace lazuli::lower
