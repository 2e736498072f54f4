#include "hlo/host_kernels.h"

#include "hlo/builder.h"
#include "hlo/sinking.h"

namespace lazuli::hlo {
namespace {

bool has_fixed_sizes(Value x) { return x.shape() == shape_of(bounds(x.shape())); }

Placement dense(Value x) {
  Ints strides(x.rank(), 1);
  for (int64_t i = x.rank() - 1; i > 0; --i) strides[i - 1] = strides[i] * x.dim(i).bound();
  return {x, 0, strides};
}

/// The strides after a reshape, unless it merges axes that do not follow each other in memory.
std::optional<Ints> reshaped_strides(const Ints& sizes, const Ints& strides, const Ints& shape) {
  Ints result(shape.size());
  int64_t next = std::ssize(sizes) - 1;
  int64_t left = 1;  // elements of the old axes so far that no new axis has taken
  int64_t stride = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; left *= sizes[next--]) {
      if (left == 1) stride = strides[next];
      if (sizes[next] != 1 && strides[next] != stride * left) return std::nullopt;
    }
    result[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

Placement trace_back(Value x) {
  const Instruction& source = x.instruction();
  if (source.operands.empty() || !has_fixed_sizes(source.operands[0])) return dense(x);
  if (source.opcode == "stablehlo.transpose") {
    Placement whole = trace_back(source.operands[0]);
    whole.strides = pick(whole.strides, source.ints("permutation"));
    return whole;
  }
  if (source.opcode == "stablehlo.reshape") {
    const Placement whole = trace_back(source.operands[0]);
    const auto strides =
        reshaped_strides(bounds(source.operands[0].shape()), whole.strides, bounds(x.shape()));
    return strides ? Placement{whole.storage, whole.offset, *strides} : dense(x);
  }
  if (source.opcode == "stablehlo.broadcast_in_dim") {
    const Value small = source.operands[0];
    const Placement whole = trace_back(small);
    Ints strides(x.rank(), 0);
    for (int64_t i = 0; i < small.rank(); ++i) {
      if (small.dim(i) != 1) strides[source.ints("broadcast_dimensions")[i]] = whole.strides[i];
    }
    return {whole.storage, whole.offset, strides};
  }
  if (source.opcode == "stablehlo.slice") {
    Placement whole = trace_back(source.operands[0]);
    // XLA would compute only the slice of an array that nothing else reads.
    if (whole.storage.instruction().opcode != opcode::argument &&
        whole.storage.count().bound() > 8 * x.count().bound()) {
      return dense(x);
    }
    for (int64_t i = 0; i < x.rank(); ++i) {
      whole.offset += source.ints("start_indices")[i] * whole.strides[i];
      whole.strides[i] *= source.ints("strides")[i];
    }
    return whole;
  }
  return dense(x);
}

int64_t count_along(Value x, const Ints& axes) { return product(bounds(pick(x.shape(), axes))); }

Ints free_axes(Value x, const Ints& batch, const Ints& contracting) {
  return other_axes(x.rank(), joined(batch, contracting));
}

kernels::Format format_of(DType dtype) {
  if (!is_16_bit_float(dtype)) return kernels::Format::f32;
  return dtype == DType::bf16 ? kernels::Format::bf16 : kernels::Format::f16;
}

/// As [outer, inner, rows, columns].
Placement place_matrices(Value x, const Ints& batch, const Ints& rows, const Ints& columns,
                         DType dtype) {
  const int64_t inner = batch.empty() ? 1 : x.dim(batch.back()).bound();
  const Shape shape{count_along(x, batch) / inner, inner, count_along(x, rows),
                    count_along(x, columns)};
  return place(reshape(transpose(x, joined(joined(batch, rows), columns)), shape), {2, 3}, dtype);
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
    const std::string_view origin = trace_back(x).storage.instruction().opcode;
    return origin == opcode::argument || origin == opcode::result ||
           origin == "stablehlo.custom_call";
  };
  return &factors[0].instruction() == &factors[1].instruction() ||
         std::ranges::any_of(factors, is_deviation) || std::ranges::all_of(factors, is_stored);
}

}  // namespace

bool fits_kernels(Value x) {
  return Builder::current().calls_kernels() && has_fixed_sizes(x) && !x.empty();
}

bool suits_kernels(const Values& arrays) {
  return Builder::current().calls_kernels() && std::ranges::all_of(arrays, [](Value x) {
           return !x.defined() ||
                  (is_floating(x.dtype()) && x.dtype() != DType::f64 && fits_kernels(x));
         });
}

Placement place(Value x, const Ints& axes, DType dtype) {
  Placement found = trace_back(x);
  const auto is_long = [&](int64_t axis) { return x.dim(axis) != 1; };
  const auto is_contiguous = [&](int64_t axis) {
    return is_long(axis) && found.strides[axis] == 1;
  };
  if (std::ranges::any_of(axes, is_long) && std::ranges::none_of(axes, is_contiguous)) {
    found = dense(x);
  }
  if (!is_long(x.rank() - 1)) found.strides.back() = 1;
  // A conversion is a copy, which should be of no more than is needed.
  if (x.dtype() != dtype && found.storage.count().bound() > 4 * x.count().bound()) found = dense(x);
  found.storage = cast(found.storage, dtype);
  return found;
}

Placement place_rows(Value x) { return place(x, {x.rank() - 1}, x.dtype()); }

kernels::Sizes product_sizes(Value a, Value b, const DotAxes& axes) {
  return {count_along(a, free_axes(a, axes.a_batch, axes.a_contracting)),
          count_along(b, free_axes(b, axes.b_batch, axes.b_contracting)),
          count_along(a, axes.a_contracting)};
}

PlacedProduct place_product(Value a, Value b, const DotAxes& axes, DType a_type, DType b_type) {
  const Placement left = place_matrices(
      a, axes.a_batch, free_axes(a, axes.a_batch, axes.a_contracting), axes.a_contracting, a_type);
  const Placement right = place_matrices(b, axes.b_batch, axes.b_contracting,
                                         free_axes(b, axes.b_batch, axes.b_contracting), b_type);
  const int64_t inner = axes.a_batch.empty() ? 1 : a.dim(axes.a_batch.back()).bound();
  return {{count_along(a, axes.a_batch) / inner, inner, product_sizes(a, b, axes),
           left.strided<4>(), right.strided<4>(), format_of(b_type)},
          {left.storage, right.storage}};
}

Values emit_kernel_call(std::string_view name, const Ints& plan, const Values& operands,
                        std::vector<Type> results) {
  return emit({.opcode = "stablehlo.custom_call",
               .operands = operands,
               .types = std::move(results),
               .attributes = {{"call_target_name", mlir_string(text("lazuli_", name))},
                              {"api_version", "4 : i32"},
                              {"backend_config", text("{plan = array<i64: ", plan, ">}")}}});
}

std::optional<kernels::Reduction> sizes_around(Value x, const Ints& axes) {
  if (axes.empty()) return std::nullopt;
  const auto [first, last] = std::ranges::minmax(axes);
  if (count_along(x, axes) != count_along(x, range(first, last + 1))) return std::nullopt;
  return kernels::Reduction{count_along(x, range(first)), count_along(x, axes),
                            count_along(x, range(last + 1, x.rank()))};
}

std::optional<kernels::Reduction> plan_reduction(Value x, const Ints& axes) {
  const auto sizes = suits_kernels({x}) ? sizes_around(x, axes) : std::nullopt;
  const bool suits = sizes && sizes->length > 32 && (sizes->inner == 1 || sizes->inner >= 4);
  return suits ? sizes : std::nullopt;
}

std::optional<kernels::Normalization> plan_rows(Value x, const Ints& axes) {
  constexpr int64_t shortest = 16;
  const int64_t first = x.rank() - std::ssize(axes);
  if (!suits_kernels({x}) || axes != range(first, x.rank()) || count_along(x, axes) < shortest)
    return std::nullopt;
  return kernels::Normalization{count_along(x, range(first)), count_along(x, axes)};
}

Value sum_by_kernel(Value x, const Ints& axes) {
  if (!Builder::current().calls_kernels()) return {};
  if (const std::optional<Sunk> sunk = sink_transpose({x})) {
    const Value sums = sum_by_kernel(sunk->arrays[0], sunk->axes(axes));
    return sums.defined() ? sunk->restore(sums, axes) : sums;
  }
  const std::optional<kernels::Reduction> sizes = plan_reduction(x, axes);
  if (!sizes || x.dtype() != DType::f32 || is_broadcast(x)) return {};
  const Instruction& source = x.instruction();
  const bool is_product = is_summed_by_factors(source);
  const Values a = uncentered(is_product ? source.operands[0] : x, axes);
  const Values b = is_product ? uncentered(source.operands[1], axes) : Values();
  const kernels::Sum plan{*sizes, a.size() == 2, is_product, b.size() == 2};
  return call_kernel("sum", plan, joined(a, b), {pick(x.shape(), other_axes(x.rank(), axes))})[0];
}

Value dot_by_kernel(Value a, Value b, const DotAxes& axes, const Shape& shape) {
  if (!suits_kernels({a, b})) return {};
  const kernels::Sizes sizes = product_sizes(a, b, axes);
  // XLA fuses outer products and very small ones with their neighbours.
  if (sizes.depth == 1 || sizes.rows * sizes.columns < 8 ||
      sizes.rows * sizes.columns * sizes.depth < 256) {
    return {};
  }
  if (sizes.columns == 1) {  // a row is the same in memory, and fills the vectors
    return dot_by_kernel(b, a, {axes.b_contracting, axes.a_contracting, axes.b_batch, axes.a_batch},
                         shape);
  }
  const PlacedProduct placed =
      place_product(a, b, axes, DType::f32, has_few_rows(sizes) ? b.dtype() : DType::f32);
  return call_kernel("product", placed.plan, placed.storages, {shape})[0];
}

}  // namespace lazuli::hlo
