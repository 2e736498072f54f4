#include "hlo/line_kernels.h"

#include "hlo/host_kernels.h"
#include "hlo/sinking.h"
#include "cpu/kernels/lines.h"
#include "cpu/kernels/paste.h"

namespace lazuli::hlo {
namespace {

constexpr int64_t longest_line = INT32_MAX;

/// The kernels' type that holds each value of `x`.
std::optional<std::pair<kernels::Element, DType>> holder_of(Value x) {
  const DType dtype = x.dtype();
  if (!fits_kernels(x) || is_complex(dtype) || dtype == DType::u64) return std::nullopt;
  if (!is_floating(dtype)) return {{kernels::Element::s64, DType::s64}};
  if (dtype == DType::f64) return {{kernels::Element::f64, dtype}};
  return {{kernels::Element::f32, DType::f32}};
}

}  // namespace

Value scan_by_kernel(Value x, int64_t axis, bool multiplies) {
  const auto holder = holder_of(x);
  if (!holder || is_bool(x.dtype()) || x.dim(axis) == 1) return {};
  const Sunk sunk = sink_transpose({x}).value_or(Sunk{{x}, range(x.rank())});
  const Value wide = cast(sunk.arrays[0], holder->second);
  const kernels::Scan plan{*sizes_around(wide, sunk.axes({axis})), holder->first, multiplies};
  const Value totals = emit_kernel_call("scan", numbers_of(plan), {wide}, {wide.type()})[0];
  return sunk.restore(cast(totals, x.dtype()));
}

Values sort_by_kernel(Value x, int64_t axis, bool descending) {
  const auto holder = holder_of(x);
  if (!holder || x.dim(axis) == 1 || x.size(axis) > longest_line) return {};
  const int64_t last = x.rank() - 1;
  const Value rows = cast(move_axis(x, axis, last), holder->second);
  const kernels::Sort plan{x.count().bound() / x.size(axis), x.size(axis), holder->first,
                           descending};
  const Values both =
      emit_kernel_call("sort", numbers_of(plan), {rows}, {rows.type(), {DType::s64, rows.shape()}});
  return {move_axis(cast(both[0], x.dtype()), last, axis), move_axis(both[1], last, axis)};
}

Values extremes_by_kernel(Value x, const Ints& axes, bool smallest, bool with_positions) {
  if (!suits_kernels({x}) || is_broadcast(x)) return {};
  if (const std::optional<Sunk> sunk = sink_transpose({x})) {
    Values found = extremes_by_kernel(sunk->arrays[0], sunk->axes(axes), smallest, with_positions);
    for (Value& each : found) each = sunk->restore(each, axes);
    return found;
  }
  const std::optional<kernels::Reduction> sizes = plan_reduction(x, axes);
  if (!sizes || sizes->length > longest_line) return {};
  const Shape shape = pick(x.shape(), other_axes(x.rank(), axes));
  const Values found =
      emit_kernel_call("extremes", numbers_of(kernels::Extremes{*sizes, smallest, with_positions}),
                       {cast(x, DType::f32)}, {{DType::f32, shape}, {DType::s32, shape}});
  if (!with_positions) return {cast(found[0], x.dtype())};
  return {cast(found[0], x.dtype()), cast(found[1], DType::s64)};
}

Value concat_by_kernel(const Values& parts, const Shape& shape) {
  constexpr int64_t large = 1 << 14;
  constexpr int64_t long_piece = 16;
  const Ints sizes = bounds(shape);
  if (product(sizes) < large || sizes.back() < long_piece * std::ssize(parts) ||
      !std::ranges::all_of(parts, fits_kernels)) {
    return {};
  }
  // The plan is described in cpu/kernels/paste.h.
  Ints plan{byte_size(parts[0].dtype())};
  Values storages;
  for (const Value& part : parts) {
    const Placement found = place_rows(part);
    plan = joined(joined(std::move(plan), {part.size(-1), found.offset}), found.strides);
    storages.push_back(found.storage);
  }
  return emit_kernel_call("join", plan, storages, {{parts[0].dtype(), shape}})[0];
}

}  // namespace lazuli::hlo
