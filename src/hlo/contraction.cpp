#include "hlo/contraction.h"

#include <algorithm>
#include <array>
#include <utility>

#include "hlo/host_kernels.h"
#include "hlo/library_kernels.h"
#include "hlo/padded.h"
#include "hlo/precision.h"
#include "hlo/reduction.h"

namespace lazuli::hlo {
namespace {

Attribute precision() {
  constexpr std::array names{"DEFAULT", "HIGH", "HIGHEST"};
  const std::string each =
      text("#stablehlo<precision ", names.at(static_cast<size_t>(product_precision.load())), '>');
  return {"precision_config", text('[', each, ", ", each, ']')};
}

/// Lets the product read a transposed operand where it lies, if its free axes keep their order.
void absorb_transpose(Value& x, Ints& contracting, Ints& batch) {
  const Instruction& source = x.instruction();
  if (source.opcode != "stablehlo.transpose") return;
  const Ints& permutation = source.ints("permutation");
  const Ints free = other_axes(x.rank(), joined(batch, contracting));
  if (!std::ranges::is_sorted(pick(permutation, free))) return;
  x = source.operands[0];
  contracting = pick(permutation, contracting);
  batch = pick(permutation, batch);
}

/// On the CPU, XLA makes a loop of those, which fuses with nothing.
bool is_many_small_products(Value a, Value b, const DotAxes& axes) {
  constexpr int64_t many = 16;
  constexpr int64_t small = 64;
  if (!is_floating(a.dtype()) || !fits_kernels(a) || !fits_kernels(b)) return false;
  const auto [rows, columns, depth] = product_sizes(a, b, axes);
  return product(bounds(pick(a.shape(), axes.a_batch))) >= many &&
         (rows * columns == 1 || (rows * columns <= small && depth <= 32));
}

Value sum_of_products(Value a, Value b, const DotAxes& axes, const Shape& shape) {
  const Shape terms = joined(shape, pick(a.shape(), axes.a_contracting));
  const Ints summed = range(std::ssize(shape), std::ssize(terms));
  int64_t next = std::ssize(axes.a_batch);
  const auto spread = [&](Value x, const Ints& batch, const Ints& contracting) {
    const Ints free = other_axes(x.rank(), joined(batch, contracting));
    const int64_t first = std::exchange(next, next + std::ssize(free));
    return broadcast_in_dim(transpose(x, joined(joined(batch, free), contracting)), terms,
                            joined(joined(range(std::ssize(batch)), range(first, next)), summed));
  };
  const Value left = spread(a, axes.a_batch, axes.a_contracting);
  return sum(left * spread(b, axes.b_batch, axes.b_contracting), summed);
}

/// XLA adds the terms of these one by one, which loses digits. Its sums do not.
bool is_few_long_products(Value a, Value b, const DotAxes& axes) {
  const auto [rows, columns, depth] = product_sizes(a, b, axes);
  return is_inexact(a.dtype()) && rows * columns < 8 && depth > 1024;
}

/// Every way of multiplying loses digits over millions of terms, so such a sum is made in parts.
Value dot_in_parts(Value a, Value b, const DotAxes& axes, DType dtype) {
  constexpr int64_t longest_whole = 1 << 18;
  constexpr int64_t terms_in_part = 1 << 14;
  const Ints sizes = bounds(pick(a.shape(), axes.a_contracting));
  if (product(sizes) <= longest_whole || (dtype != DType::f32 && dtype != DType::c64)) return {};
  const int64_t longest = std::ranges::max_element(sizes) - sizes.begin();
  const int64_t size = sizes[longest];
  const int64_t length = std::max<int64_t>(terms_in_part * size / product(sizes), 1);
  const int64_t count = size / length;
  const int64_t a_axis = axes.a_contracting[longest];
  const int64_t b_axis = axes.b_contracting[longest];
  DotAxes batched = axes;
  const auto split = [&](Value x, int64_t axis, Ints& contracting, Ints& batch) {
    for (int64_t& each : contracting) each += each >= axis ? 1 : 0;
    for (int64_t& each : batch) each += each > axis ? 1 : 0;
    batch.push_back(axis);
    Shape shape = with_dim(x.shape(), axis, length);
    shape.insert(shape.begin() + axis, count);
    return reshape(narrow(x, axis, 0, count * length), shape);
  };
  const Value left = split(a, a_axis, batched.a_contracting, batched.a_batch);
  const Value right = split(b, b_axis, batched.b_contracting, batched.b_batch);
  const Value total = sum(dot(left, right, batched, dtype), {std::ssize(axes.a_batch)});
  const int64_t rest = size % length;
  if (rest == 0) return total;
  return total + dot(narrow(a, a_axis, size - rest, rest), narrow(b, b_axis, size - rest, rest),
                     axes, dtype);
}

std::string roles(const ConvolutionAxes& axes, std::string_view batch, std::string_view feature) {
  std::vector<std::string> names(axes.spatial.size() + 2);
  names.at(axes.batch) = batch;
  names.at(axes.feature) = feature;
  for (size_t i = 0; i < axes.spatial.size(); ++i) names.at(axes.spatial[i]) = text(i);
  return text('[', names, ']');
}

}  // namespace

Value dot(Value a, Value b, DotAxes axes, std::optional<DType> dtype) {
  require(a.dtype() == b.dtype() && !is_bool(a.dtype()), "numbers of one type");
  const Ints a_free = other_axes(a.rank(), joined(axes.a_batch, axes.a_contracting));
  const Ints b_free = other_axes(b.rank(), joined(axes.b_batch, axes.b_contracting));
  require(pick(a.shape(), axes.a_contracting) == pick(b.shape(), axes.b_contracting) &&
              pick(a.shape(), axes.a_batch) == pick(b.shape(), axes.b_batch),
          "matching sizes");
  const Shape shape =
      joined(pick(a.shape(), joined(axes.a_batch, a_free)), pick(b.shape(), b_free));
  if (a.empty() || b.empty()) return full(shape, 0, dtype.value_or(a.dtype()));
  if (is_open({a, b})) return padded::dot(a, b, axes, dtype, shape);
  if (const Value result = dot_in_parts(a, b, axes, dtype.value_or(a.dtype())); result.defined())
    return result;
  if (const Value result = dot_by_kernel(a, b, axes, shape); result.defined()) {
    return cast(result, dtype.value_or(a.dtype()));
  }
  if (const Value result = dot_by_library(a, b, axes, shape); result.defined()) return result;
  if (is_many_small_products(a, b, axes) || is_few_long_products(a, b, axes)) {
    const DType wide = is_16_bit_float(a.dtype()) ? DType::f32 : a.dtype();
    return cast(sum_of_products(cast(a, wide), cast(b, wide), axes, shape),
                dtype.value_or(a.dtype()));
  }
  absorb_transpose(a, axes.a_contracting, axes.a_batch);
  absorb_transpose(b, axes.b_contracting, axes.b_batch);
  const std::string numbers =
      text("#stablehlo.dot<lhs_batching_dimensions = [", axes.a_batch,
           "], rhs_batching_dimensions = [", axes.b_batch, "], lhs_contracting_dimensions = [",
           axes.a_contracting, "], rhs_contracting_dimensions = [", axes.b_contracting, "]>");
  return emit("stablehlo.dot_general", {a, b}, {dtype.value_or(a.dtype()), shape},
              {{"dot_dimension_numbers", numbers}, precision()});
}

Value matmul(Value a, Value b, std::optional<DType> dtype) {
  require(a.rank() >= 2 && a.rank() == b.rank(), "matrices with the same batch axes");
  const Ints batch = range(a.rank() - 2);
  return dot(a, b, {{a.rank() - 1}, {b.rank() - 2}, batch, batch}, dtype);
}

Value convolution(Value input, Value kernel, const Convolution& how) {
  const int64_t rank = std::ssize(how.input.spatial) + 2;
  require(input.rank() == rank && kernel.rank() == rank, "operands of the convolution's rank");
  require(input.dtype() == kernel.dtype(), "operands of one type");
  require(how.feature_groups > 0 && how.batch_groups > 0, "at least one group");
  const int64_t features = kernel.size(how.kernel.batch);
  require(input.dim(how.input.feature) == kernel.dim(how.kernel.feature) * how.feature_groups &&
              features % how.feature_groups == 0 && features % how.batch_groups == 0,
          "channels that match the groups");
  Window window = how.window;
  window.sizes = fixed(pick(kernel.shape(), how.kernel.spatial));
  window = window.completed();
  Shape shape(rank);
  shape[how.output.feature] = features;
  shape[how.output.batch] = how.batch_groups == 1
                                ? input.dim(how.input.batch)
                                : Dim(input.size(how.input.batch) / how.batch_groups);
  for (size_t i = 0; i < how.input.spatial.size(); ++i) {
    shape[how.output.spatial[i]] = window.positions(i, input.dim(how.input.spatial[i]));
  }
  if (input.empty() || product(shape) == 0) return full(shape, 0, input.dtype());
  if (is_open({input, kernel})) return padded::convolution(input, kernel, how, shape);
  const std::string numbers =
      text("#stablehlo.conv<", roles(how.input, "b", "f"), 'x', roles(how.kernel, "o", "i"), "->",
           roles(how.output, "b", "f"), '>');
  return emit("stablehlo.convolution", {input, kernel}, {input.dtype(), shape},
              {{"window_strides", window.strides},
               {"padding", window.padding()},
               {"lhs_dilation", window.input_dilations},
               {"rhs_dilation", window.dilations},
               {"dimension_numbers", numbers},
               {"feature_group_count", how.feature_groups},
               {"batch_group_count", how.batch_groups},
               precision()});
}

}  // namespace lazuli::hlo
