#include "cpu/kernels/lines.h"
#include <algorithm>
#include <optional>
#include "cpu/calls.h"
#include "cpu/placement.h"
#include "hlo/reduction.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t longest_line = INT32_MAX;

/// Null unless the axes are neighbours.
std::optional<kernels::Reduction> sizes_around(Value x, const Ints& axes) {
  if (axes.empty()) return std::nullopt;
  const auto [first, last] = std::ranges::minmax(axes);
  if (count_along(x, axes) != count_along(x, range(first, last + 1))) return std::nullopt;
  return kernels::Reduction{count_along(x, range(first)), count_along(x, axes),
                            count_along(x, range(last + 1, x.rank()))};
}

/// The same, if XLA would not fuse the reduction: it takes a long one in several passes, and with
/// scalar code.
std::optional<kernels::Reduction> plan_reduction(Value x, const Ints& axes) {
  const auto sizes = suits_kernels({x}) && !is_broadcast(x) ? sizes_around(x, axes) : std::nullopt;
  const bool suits = sizes && sizes->length > 32 && (sizes->inner == 1 || sizes->inner >= 4);
  return suits ? sizes : std::nullopt;
}

/// `x` itself, or `x` and `center` if it is `x - center` with one centre for each sum.
Values uncentered(Value x, const Ints& axes) {
  const Instruction& source = x.instruction();
  if (source.opcode != "stablehlo.subtract" || is_broadcast(source.operands[0])) return {x};
  if (!is_broadcast(source.operands[1])) return {x};
  const Instruction& spread = source.operands[1].instruction();
  const Value center = spread.operands[0];
  const Ints& places = spread.ints("broadcast_dimensions");
  for (int64_t i = 0; i < center.rank(); ++i) {
    if (center.dim(i) != 1 && contains(axes, places[i])) return {x};
  }
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  return {source.operands[0], broadcast_in_dim(center, shape, places)};
}

bool is_deviation(Value x) {
  const Instruction& source = x.instruction();
  if (source.operands.size() != 2 || !is_broadcast(source.operands[1])) return false;
  return source.opcode == "stablehlo.subtract" ||
         (source.opcode == "stablehlo.multiply" && is_deviation(source.operands[0]));
}

/// Whether it is a product that is cheaper not to store: one in a variance or a norm's gradient, or
/// one of stored arrays. Other factors would be stored only for the sum.
bool is_summed_by_factors(const Instruction& terms) {
  const Values& factors = terms.operands;
  if (terms.opcode != "stablehlo.multiply" || std::ranges::any_of(factors, is_broadcast))
    return false;
  const auto is_stored = [](Value x) {
    const std::string_view origin = storage_of(x).instruction().opcode;
    return origin == opcode::argument || origin == opcode::result ||
           origin == "stablehlo.custom_call";
  };
  return &factors[0].instruction() == &factors[1].instruction() ||
         std::ranges::any_of(factors, is_deviation) || std::ranges::all_of(factors, is_stored);
}

Values sum_by_kernel(const Sum& how, Value x, const Type& type) {
  const std::optional<kernels::Reduction> sizes = plan_reduction(x, how.axes);
  if (!sizes || x.dtype() != DType::f32) return {};
  const Instruction& source = x.instruction();
  const bool is_product = is_summed_by_factors(source);
  const Values a = uncentered(is_product ? source.operands[0] : x, how.axes);
  const Values b = is_product ? uncentered(source.operands[1], how.axes) : Values();
  const kernels::Sum plan{*sizes, a.size() == 2, is_product, b.size() == 2};
  return call_kernel("sum", plan, joined(a, b), {type.shape});
}

Values extreme_by_kernel(const Extreme& how, Value x, const Type& type) {
  const std::optional<kernels::Reduction> sizes = plan_reduction(x, how.axes);
  if (!sizes || sizes->length > longest_line) return {};
  const kernels::Extremes plan{*sizes, how.end == End::smallest, how.with_position};
  const Values found = call("extremes", numbers_of(plan), {widened(x)},
                            {{DType::f32, type.shape}, {DType::s32, type.shape}});
  if (!how.with_position) return {cast(found[0], x.dtype())};
  return {cast(found[0], x.dtype()), cast(found[1], DType::s64)};
}

/// The kernels' type that holds each value of `x`.
std::optional<std::pair<kernels::Element, DType>> holder_of(Value x) {
  const DType dtype = x.dtype();
  if (x.empty() || is_complex(dtype) || dtype == DType::u64) return std::nullopt;
  if (!is_floating(dtype)) return {{kernels::Element::s64, DType::s64}};
  if (dtype == DType::f64) return {{kernels::Element::f64, dtype}};
  return {{kernels::Element::f32, DType::f32}};
}

Values total_by_kernel(const RunningTotal& how, Value x) {
  const auto holder = holder_of(x);
  if (!holder || is_bool(x.dtype())) return {};
  const Value wide = cast(x, holder->second);
  const kernels::Scan plan{*sizes_around(x, {how.axis}), holder->first, how.multiplies};
  return {cast(call("scan", numbers_of(plan), {wide}, {wide.type()})[0], x.dtype())};
}

Values sort_by_kernel(const Sort& how, Value x) {
  const auto [axis, descending] = how;
  const auto holder = holder_of(x);
  if (!holder || x.dim(axis) == 1 || x.size(axis) > longest_line) return {};
  const int64_t last = x.rank() - 1;
  const Value rows = cast(move_axis(x, axis, last), holder->second);
  const kernels::Sort plan{x.count().bound() / x.size(axis), x.size(axis), holder->first,
                           descending};
  const Values both =
      call("sort", numbers_of(plan), {rows}, {rows.type(), {DType::s64, rows.shape()}});
  return {move_axis(cast(both[0], x.dtype()), last, axis), move_axis(both[1], last, axis)};
}

}  // namespace

void call_line_kernels(Builder& program) {
  program.rewrite([](const Instruction& instruction) {
    if (instruction.expand == nullptr) return Values();
    const Value x = instruction.operands[0];
    const Type& type = instruction.types[0];
    if (const auto* how = instruction.as<Sum>()) return sum_by_kernel(*how, x, type);
    if (const auto* how = instruction.as<Extreme>()) return extreme_by_kernel(*how, x, type);
    if (const auto* how = instruction.as<RunningTotal>()) return total_by_kernel(*how, x);
    if (const auto* how = instruction.as<Sort>()) return sort_by_kernel(*how, x);
    return Values();
  });
}

}  // namespace lazuli::cpu
