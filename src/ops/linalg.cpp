// The factorisations and solvers that XLA has.
#include <algorithm>

#include "ops/matrices.h"

namespace lazuli::lower {
namespace {

/// One column after the other. Gives the factor as far as it exists, and the order of the first
/// leading minor that is not positive definite, or 0.
Values cholesky_by_columns(Value a) {
  const int64_t last = a.rank() - 1;
  const Values start{a, full(batch_of(a), 0, DType::s32)};
  return for_loop(a.dim(-1), start, [&](Value j, const Values& now) {
    const Value column = move_axis(gather(now[0], {last}, {reshape(j, {1})}), 0, last);
    const Value pivot = real(gather(squeeze(column, {last}), {last - 1}, {j}));
    const Value info = select(eq(now[1], 0) & ~(pivot > 0), cast(j + 1, DType::s32), now[1]);
    const Value scaled = column / cast(restore_axes(sqrt(pivot), {last - 1, last}), a.dtype());
    const Value next = select(eq(columns(a), j), scaled, now[0] - scaled * adjoint(scaled));
    const Value changes = restore_axes(eq(info, 0), {last - 1, last}) & (columns(a) >= j);
    return Values{select(changes, next, now[0]), info};
  });
}

Tensors cholesky_with_info(Value self, bool upper, bool raises) {
  require(!raises, "errors that the caller checks");
  prefer_lapack_if_large(self);
  const Value a = upper ? adjoint(self) : self;
  const Value factor = cholesky(a);
  const Value positive = real(diagonal(factor)) > 0;
  Values results{factor, full(batch_of(a), 0, DType::s32)};
  // XLA does not tell where it failed.
  if (!a.empty()) {
    results = conditional(
        all(positive, all_axes(positive)), [&] { return results; },
        [&] { return cholesky_by_columns(a); });
  }
  const Value lower = select(rows(a) >= columns(a), results[0], 0);
  return {column_major(upper ? adjoint(lower) : lower), results[1]};
}

Tensor solve_triangular(Value a, Value b, bool upper, bool left, bool unit_diagonal) {
  return column_major(solve(a, b, {!upper, unit_diagonal, left}));
}

Tensors solve_and_copy(Value b, Value a, bool upper, bool transposes, bool unit_diagonal) {
  return {
      column_major(solve(transposes ? transposed(a) : a, b, {upper == transposes, unit_diagonal})),
      column_major(batched_with(a, b))};
}

Tensor cholesky_solve(Value b, Value factor, bool upper) {
  const Value lower = upper ? adjoint(factor) : factor;
  return column_major(solve(adjoint(lower), solve(lower, b, {.lower = true}), {.lower = false}));
}

Tensors geqrf(Value a) {
  prefer_lapack_if_large(a);
  const Values packed = householder_qr(a);
  return {column_major(packed[0]), packed[1]};
}

Tensor orgqr(Value reflectors, Value scales) {
  prefer_lapack_if_large(reflectors);
  return column_major(householder_product(reflectors, scales));
}

Tensors qr(Value a, const std::string& mode) {
  require(mode == "reduced" || mode == "complete" || mode == "r", "a known mode");
  prefer_lapack_if_large(a);
  const Values packed = householder_qr(a);
  const int64_t last = a.rank() - 1;
  const int64_t inner = mode == "complete" ? a.size(-2) : std::min(a.size(-2), a.size(-1));
  const Value r = narrow(select(rows(a) <= columns(a), packed[0], 0), last - 1, 0, inner);
  if (mode == "r") return {full({0}, 0, a.dtype()), column_major(r)};
  return {orgqr(pad_axis(packed[0], 0, last, 0, inner - a.size(-1)), packed[1]), column_major(r)};
}

Tensors hermitian_eigen(Value a, const std::string& triangle, bool with_vectors) {
  const bool upper = triangle == "U" || triangle == "u";
  require(upper || triangle == "L" || triangle == "l", "a known triangle");
  require(real_type(a.dtype()) == DType::f32, "single precision, which is all that XLA reaches");
  prefer_lapack_if_large(a);
  if (with_vectors) as_last_resort("no eigenvectors, whose signs would differ between the tiers");
  const Values found = eigh(upper ? adjoint(a) : a);
  return {found[0], with_vectors ? column_major(found[1]) : Tensor(full({0}, 0, a.dtype()))};
}

const Register registered{
    {"linalg_cholesky_ex", cholesky_with_info},
    {"linalg_solve_triangular", solve_triangular},
    {"triangular_solve", solve_and_copy},
    {"_cholesky_solve_helper", cholesky_solve},
    {"geqrf", geqrf},
    {"linalg_householder_product", orgqr},
    {"linalg_qr", qr},
    {"_linalg_eigh", hermitian_eigen},
};

}  // namespace
}  // namespace lazuli::lower
