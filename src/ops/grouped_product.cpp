// `_grouped_mm`, the product in a mixture of experts: offsets cut one axis into a piece per group.
// The pieces' lengths depend on data, so a loop covers them with tiles of a fixed length.
#include <algorithm>

#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

/// Rows that all belong to one group, as far as `inside` says.
struct Tile {
  Value group, start, inside;

  Values corner() const { return {start, constant(0, DType::s64)}; }
  Value rows_of(Value matrix) const {
    return dynamic_slice(matrix, corner(), {inside.dim(0), matrix.dim(1)});
  }
  Values group_corner() const { return {group, constant(0, DType::s64), constant(0, DType::s64)}; }
  Value matrix_of(Value matrices) const {
    return squeeze(dynamic_slice(matrices, group_corner(), with_dim(matrices.shape(), 0, 1)), {0});
  }
};

/// Updates `result` once for each tile. Each group wastes less than a tile, which is half of an
/// average group.
Value for_each_tile(Value offsets, int64_t rows, Value result,
                    const std::function<Value(const Tile&, Value)>& update) {
  require(offsets.rank() == 1 && offsets.dtype() == DType::s32, "a vector of s32 offsets");
  if (rows == 0 || offsets.empty() || result.empty()) return result;
  const int64_t groups = offsets.size(0);
  const int64_t length = std::min(rows, std::max<int64_t>(rows / (2 * groups), 16));
  const Value zero = constant(0, DType::s64);
  const auto step = [&](const Values& now) {
    const Value group = now[1];
    const Value first = now[2];
    const Value end = clamp(cast(gather(offsets, {0}, {group}), DType::s64), first, rows);
    const Value start = minimum(first, rows - length);
    const Value places = start + iota({length, 1}, 0);
    const Value next = minimum(first + length, end);
    return Values{update({group, start, (places >= first) & (places < end)}, now[0]),
                  group + cast(eq(next, end), DType::s64), next};
  };
  return while_loop(
      {result, zero, zero}, [&](const Values& now) { return now[1] < groups; }, step)[0];
}

/// Each group of the rows of `a`, times its own matrix.
Value by_rows(Value a, Value matrices, Value offsets) {
  require(a.dim(1) == matrices.dim(1) && offsets.count() == matrices.dim(0), "matching sizes");
  const Value zeros = full({a.dim(0), matrices.dim(2)}, 0, a.dtype());
  return for_each_tile(offsets, a.size(0), zeros, [&](const Tile& tile, Value result) {
    const Value part = matmul(tile.rows_of(a), tile.matrix_of(matrices), compute_type(a.dtype()));
    const Value merged = select(tile.inside, cast(part, a.dtype()), tile.rows_of(result));
    return dynamic_update_slice(result, merged, tile.corner());
  });
}

/// For each group of the rows of `a` and `b`, the transpose of one times the other.
Value by_terms(Value a, Value b, Value offsets) {
  require(a.dim(0) == b.dim(0), "matching sizes");
  const DType wide = compute_type(a.dtype());
  const Value zeros = full({offsets.count(), a.dim(1), b.dim(1)}, 0, wide);
  const Value sums = for_each_tile(offsets, a.size(0), zeros, [&](const Tile& tile, Value result) {
    const Value part = dot(select(tile.inside, tile.rows_of(a), 0),
                           select(tile.inside, tile.rows_of(b), 0), {{0}, {0}}, wide);
    return dynamic_update_slice(result, unsqueeze(tile.matrix_of(result) + part, 0),
                                tile.group_corner());
  });
  return cast(sums, a.dtype());
}

/// PyTorch wants rows or columns that are dense, and a multiple of 16 bytes apart.
bool is_aligned(const Tensor& x) {
  const Ints strides = x.strides();
  const auto lies_along = [&](int64_t inner, int64_t outer) {
    return strides[inner] == 1 && strides[outer] >= std::max<int64_t>(x.dim(inner).bound(), 1) &&
           strides[outer] * byte_size(x.dtype()) % 16 == 0;
  };
  return lies_along(x.rank() - 2, x.rank() - 1) || lies_along(x.rank() - 1, x.rank() - 2);
}

Tensor grouped_mm(const Tensor& a, const Tensor& b, Value offsets, Value bias,
                  std::optional<DType> dtype) {
  require(compute_type(a.dtype()) == DType::f32 && a.dtype() == b.dtype() &&
              dtype.value_or(a.dtype()) == a.dtype() && !bias.defined(),
          "floats of one type, without a bias");
  for (const Tensor& x : {a, b}) {
    require((x.rank() == 2 || x.rank() == 3) && is_aligned(x), "aligned matrices");
  }
  require(b.size(-1) * byte_size(b.dtype()) % 16 == 0, "result rows that need no padding");
  require(offsets.defined() == (a.rank() == 2 || b.rank() == 2), "offsets for a 2-d operand");
  if (!offsets.defined()) return cast(matmul(a, b, DType::f32), a.dtype());
  if (b.rank() == 3) return by_rows(a, b, offsets);
  if (a.rank() == 2) return by_terms(swap_axes(a, 0, 1), b, offsets);
  return swap_axes(by_rows(swap_axes(b, 0, 1), swap_axes(a, 1, 2), offsets), 0, 1);
}

const Register registered{{"_grouped_mm", grouped_mm}};

}  // namespace
}  // namespace lazuli::lower
