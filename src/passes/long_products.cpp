#include <algorithm>
#include "hlo/contraction.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

Value dot_in_parts(Value a, Value b, const DotAxes& axes, DType dtype) {
  constexpr int64_t terms_in_part = 1 << 14;
  const Ints sizes = bounds(pick(a.shape(), axes.a_contracting));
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

Values split(const Instruction& instruction) {
  constexpr int64_t longest_whole = 1 << 18;
  const auto* how = instruction.as<Product>();
  if (how == nullptr) return {};
  const Value a = instruction.operands[0];
  const Value b = instruction.operands[1];
  const ProductSizes sizes = how->axes.sizes(a, b);
  if (sizes.depth > longest_whole && (how->dtype == DType::f32 || how->dtype == DType::c64))
    return {dot_in_parts(a, b, how->axes, how->dtype)};
  // XLA adds the terms of so few products one by one. Its sums do not.
  if (is_inexact(a.dtype()) && sizes.rows * sizes.columns < 8 && sizes.depth > 1024)
    return {how->as_sum(a, b)};
  return {};
}

}  // namespace

void split_long_products(Builder& program) {
  program.rewrite(split, Builder::Visits::new_ones_too);
}

}  // namespace lazuli::passes
