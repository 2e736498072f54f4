#include "hlo/contraction.h"

#include <algorithm>
#include <utility>

#include "hlo/composite.h"
#include "hlo/padded.h"
#include "hlo/reduction.h"

namespace lazuli::hlo {
namespace {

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

std::string roles(const ConvolutionAxes& axes, std::string_view batch, std::string_view feature) {
  std::vector<std::string> names(axes.spatial.size() + 2);
  names.at(axes.batch) = batch;
  names.at(axes.feature) = feature;
  for (size_t i = 0; i < axes.spatial.size(); ++i) names.at(axes.spatial[i]) = text(i);
  return text('[', names, ']');
}

}  // namespace

Ints DotAxes::a_free(Value a) const { return other_axes(a.rank(), joined(a_batch, a_contracting)); }
Ints DotAxes::b_free(Value b) const { return other_axes(b.rank(), joined(b_batch, b_contracting)); }

Shape DotAxes::shape(Value a, Value b) const {
  return joined(pick(a.shape(), joined(a_batch, a_free(a))), pick(b.shape(), b_free(b)));
}

ProductSizes DotAxes::sizes(Value a, Value b) const {
  return {count_along(a, a_batch), count_along(a, a_free(a)), count_along(b, b_free(b)),
          count_along(a, a_contracting)};
}

Value dot(Value a, Value b, DotAxes axes, std::optional<DType> dtype) {
  require(a.dtype() == b.dtype() && !is_bool(a.dtype()), "numbers of one type");
  require(pick(a.shape(), axes.a_contracting) == pick(b.shape(), axes.b_contracting) &&
              pick(a.shape(), axes.a_batch) == pick(b.shape(), axes.b_batch),
          "matching sizes");
  const Shape shape = axes.shape(a, b);
  if (a.empty() || b.empty()) return full(shape, 0, dtype.value_or(a.dtype()));
  if (is_open({a, b})) return padded::dot(a, b, axes, dtype, shape);
  return composite(Product{std::move(axes), dtype.value_or(a.dtype())}, {a, b},
                   {{dtype.value_or(a.dtype()), shape}})[0];
}

Values Product::expand(const Values& operands) const {
  Value a = operands[0];
  Value b = operands[1];
  DotAxes read = axes;
  absorb_transpose(a, read.a_contracting, read.a_batch);
  absorb_transpose(b, read.b_contracting, read.b_batch);
  const std::string numbers =
      text("#stablehlo.dot<lhs_batching_dimensions = [", read.a_batch,
           "], rhs_batching_dimensions = [", read.b_batch, "], lhs_contracting_dimensions = [",
           read.a_contracting, "], rhs_contracting_dimensions = [", read.b_contracting, "]>");
  return {emit("stablehlo.dot_general", {a, b}, {dtype, axes.shape(operands[0], operands[1])},
               {{"dot_dimension_numbers", numbers}})};
}

Value Product::as_sum(Value a, Value b) const {
  const Shape shape = axes.shape(a, b);
  const Shape terms = joined(shape, pick(a.shape(), axes.a_contracting));
  const Ints summed = range(std::ssize(shape), std::ssize(terms));
  int64_t next = std::ssize(axes.a_batch);
  const auto spread = [&](Value x, const Ints& batch, const Ints& contracting) {
    const Ints free = other_axes(x.rank(), joined(batch, contracting));
    const int64_t first = std::exchange(next, next + std::ssize(free));
    return broadcast_in_dim(transpose(widened(x), joined(joined(batch, free), contracting)), terms,
                            joined(joined(range(std::ssize(batch)), range(first, next)), summed));
  };
  const Value left = spread(a, axes.a_batch, axes.a_contracting);
  return cast(sum(left * spread(b, axes.b_batch, axes.b_contracting), summed), dtype);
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
               {"batch_group_count", how.batch_groups}});
}

}  // namespace lazuli::hlo
