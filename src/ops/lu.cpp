// Gaussian elimination of small matrices, and the solutions and determinants that follow from it.
#include <algorithm>

#include "ops/matrices.h"

namespace lazuli::lower {
namespace {

/// Gives a number for each matrix the axes to broadcast over it.
Value per_matrix(Value x) { return restore_axes(x, {x.rank(), x.rank() + 1}); }
Value row_at(Value a, Value i) { return sum(select(eq(rows(a), i), a, 0), {a.rank() - 2}, true); }
Value column_at(Value a, Value j) { return transposed(row_at(transposed(a), j)); }
Value identity_like(Value a) {
  return broadcast_to(cast(eq(rows(a), columns(a)), a.dtype()), a.shape());
}

Value swap_rows(Value a, Value i, Value j) {
  return select(eq(rows(a), i), row_at(a, j), select(eq(rows(a), j), row_at(a, i), a));
}

/// As LAPACK's getrf: both factors in one matrix, the rows swapped in, and the first zero pivot.
/// Rows and pivots count from 1.
Values eliminate(Value a) {
  require(is_inexact(a.dtype()) && !is_16_bit_float(a.dtype()), "f32, f64 or complex numbers");
  prefer_lapack_if_large(a);
  prefer_lapack_if_large(transposed(a));
  const int64_t steps = std::min(a.size(-2), a.size(-1));
  const Ints matrix{a.rank() - 2, a.rank() - 1};
  const Values start{a, full(joined(batch_of(a), {steps}), 0, DType::s32),
                     full(batch_of(a), 0, DType::s32)};
  if (a.empty()) return start;
  return for_loop(steps, start, [&](Value j, const Values& now) {
    const Value candidates = column_at(now[0], j);
    const Value places = rows(candidates);
    const Value size = select(places >= j, abs(real(candidates)) + abs(imag(candidates)), -1);
    const Value best = (places >= j) & ~(size < max(size, matrix, keep_dims));
    const Value chosen = min(select(best, places, a.size(-2) - 1), matrix);
    const Value swapped = swap_rows(now[0], j, per_matrix(chosen));
    const Value row = row_at(swapped, j);
    const Value pivot = column_at(row, j);
    const Value factors = column_at(swapped, j) / select(eq(pivot, 0), 1, pivot);
    const Value reduced = select(eq(columns(a), j), factors, swapped - factors * row);
    const Value number = unsqueeze(cast(chosen + 1, DType::s32), chosen.rank());
    const Value fails = eq(now[2], 0) & eq(squeeze(pivot, matrix), 0);
    return Values{select((rows(a) > j) & (columns(a) >= j), reduced, swapped),
                  select(eq(iota({steps}, 0), j), number, now[1]),
                  select(fails, cast(j + 1, DType::s32), now[2])};
  });
}

/// Swaps the rows of `b` as the elimination did, or undoes that.
Value apply_pivots(Value b, Value pivots, bool undo) {
  if (b.empty() || pivots.empty()) return b;
  return for_loop(pivots.dim(-1), {b}, [&](Value step, const Values& now) {
    const Value j = undo ? pivots.size(-1) - 1 - step : step;
    const Value other = cast(gather(pivots, {pivots.rank() - 1}, {j}), DType::s64) - 1;
    return Values{swap_rows(now[0], j, per_matrix(other))};
  })[0];
}

void check_pivots(Value lu, Value pivots) {
  prefer_lapack_if_large(lu);
  prefer_lapack_if_large(transposed(lu));
  const Shape shape = joined(batch_of(lu), {std::min(lu.size(-2), lu.size(-1))});
  require(pivots.type() == Type{DType::s32, shape}, "an s32 pivot for each step");
  check((pivots >= 1) & (pivots <= lu.size(-2)), Raises::runtime_error,
        "pivots have to lie between 1 and the number of rows, but one is {}", {pivots});
}

/// Solves `a x = b` or, if not `left`, `x a = b`; for the adjoint of `a` if asked.
Tensor substitute(Value lu, Value pivots, Value b, bool left, bool of_adjoint) {
  if (!left) return adjoint(substitute(lu, pivots, adjoint(b), true, !of_adjoint));
  b = batched_with(b, lu);
  if (of_adjoint) {
    b = solve(adjoint(lu), solve(adjoint(lu), b, {}), {.lower = false, .unit_diagonal = true});
    return column_major(apply_pivots(b, pivots, true));
  }
  b = solve(lu, apply_pivots(b, pivots, false), {.unit_diagonal = true});
  return column_major(solve(lu, b, {.lower = false}));
}

Tensors lu_factor(Value a, bool pivots, bool raises) {
  require(pivots && !raises, "pivoting, and errors that the caller checks");
  const Values found = eliminate(a);
  return {column_major(found[0]), found[1], found[2]};
}

Values unpack(Value lu, Value pivots) {
  const int64_t last = lu.rank() - 1;
  const Value square = full(with_dim(lu.shape(), last, lu.dim(-2)), 0, lu.dtype());
  const Value lower = select(rows(lu) > columns(lu), lu, identity_like(lu));
  const Value upper = select(rows(lu) <= columns(lu), lu, 0);
  return {apply_pivots(identity_like(square), pivots, true), narrow(lower, last, 0, pivots.dim(-1)),
          narrow(upper, last - 1, 0, pivots.dim(-1))};
}

Values lu_unpack(Value lu, Value pivots, bool with_factors, bool with_permutation) {
  require(with_factors && with_permutation && is_inexact(lu.dtype()), "all three parts");
  check_pivots(lu, pivots);
  return unpack(lu, pivots);
}

Values plu(Value a, bool pivots) {
  const Tensors found = lu_factor(a, pivots, false);
  return unpack(found[0], found[1]);
}

Tensor lu_solve(Value lu, Value pivots, Value b, bool left, bool of_adjoint) {
  check_pivots(lu, pivots);
  return substitute(lu, pivots, b, left, of_adjoint);
}

Tensors inverse_with_info(Value a, bool raises) {
  const Tensors found = lu_factor(a, true, raises);
  return {substitute(found[0], found[1], identity_like(a), true, false), found[2]};
}

Tensors solve_with_info(Value a, Value b, bool left, bool raises) {
  const Tensors found = lu_factor(a, true, raises);
  const bool vectors = b.rank() == 1 || b.shape() == pick(a.shape(), range(a.rank() - 1));
  require(left || !vectors, "matrices to solve from the right");
  const Tensor x =
      substitute(found[0], found[1], vectors ? unsqueeze(b, b.rank()) : b, left, false);
  if (!vectors) return joined({x}, found);
  const Value flat = squeeze(x, {x.rank() - 1});
  return joined({flat.rank() < 2 ? Tensor(flat) : column_major(flat)}, found);
}

/// The numbers whose product is the determinant, then the factors and the pivots. The CPU factors
/// the transpose of a real contiguous matrix, and the derivatives count on that.
Tensors determinant_parts(const Tensor& a) {
  require(a.dim(-1) == a.dim(-2), "square matrices");
  const Ints sizes = fixed(a.shape());
  const Ints dense = dense_strides(sizes, all_axes(a));
  const bool transposes =
      !is_complex(a.dtype()) && std::ranges::all_of(all_axes(a), [&](int64_t i) {
        return sizes[i] == 1 || a.strides()[i] == dense[i];
      });
  const Values found = eliminate(transposes ? transposed(a) : Value(a));
  const Value stays = eq(found[1], iota({a.dim(-1)}, 0, DType::s32) + 1);
  const Value pivots = diagonal(found[0]);
  return {select(stays, pivots, -pivots), column_major(found[0]), found[1]};
}

Tensors determinant(const Tensor& a) {
  const Tensors parts = determinant_parts(a);
  return {prod(parts[0], {a.rank() - 2}), parts[1], parts[2]};
}

Tensors log_determinant(const Tensor& a) {
  const Tensors parts = determinant_parts(a);
  const Ints last{a.rank() - 2};
  return {prod(sign(parts[0]), last), sum(log(abs(parts[0])), last), parts[1], parts[2]};
}

const Register registered{
    {"linalg_lu_factor_ex", lu_factor},
    {"linalg_lu", plu},
    {"lu_unpack", lu_unpack},
    {"linalg_lu_solve", lu_solve},
    {"linalg_inv_ex", inverse_with_info},
    {"_linalg_solve_ex", solve_with_info},
    {"_linalg_det", determinant},
    {"_linalg_slogdet", log_determinant},
};

}  // namespace
}  // namespace lazuli::lower
