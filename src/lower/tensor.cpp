#include "lower/tensor.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace lazuli::lower {
namespace {

Ints channels_last_order(int64_t rank) { return joined(joined({0}, range(2, rank)), {1}); }

bool lies_in_order(const Ints& sizes, const Ints& strides, const Ints& order) {
  int64_t expected = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    if (sizes[axis] != 1 && strides[axis] != expected) return false;
    expected *= sizes[axis];
  }
  return true;
}

/// Each operand's strides along the axes of `result`, with 0 where it is broadcast.
std::vector<Ints> broadcast_strides(Value result, const Tensors& operands) {
  std::vector<Ints> all;
  for (const Tensor& operand : operands) {
    if (!operand.defined() || operand.rank() == 0 || operand.rank() > result.rank()) continue;
    const int64_t missing = result.rank() - operand.rank();
    Ints strides = joined(Ints(missing, 0), operand.strides());
    for (int64_t axis = missing; axis < result.rank(); ++axis) {
      if (operand.dim(axis - missing) != result.dim(axis)) strides[axis] = 0;
    }
    all.push_back(std::move(strides));
  }
  return all;
}

/// Positive if axis `a` belongs outside `b`, negative if inside, 0 if no operand tells.
int outside(const std::vector<Ints>& operand_strides, const Ints& sizes, int64_t a, int64_t b) {
  for (const Ints& strides : operand_strides) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (sizes[a] > sizes[b]) return 1;
  }
  return 0;
}

/// An insertion sort from the innermost axis, which steps over axes that no operand orders.
Tensor in_voted_order(Value result, const Tensors& operands) {
  const Ints sizes = bounds(result.shape());
  const std::vector<Ints> strides = broadcast_strides(result, operands);
  Ints order = range(result.rank());
  std::ranges::reverse(order);
  for (int64_t next = 1; next < result.rank(); ++next) {
    for (int64_t moving = next, other = next - 1; other >= 0; --other) {
      const int verdict = outside(strides, sizes, order[other], order[moving]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[other], order[std::exchange(moving, other)]);
    }
  }
  std::ranges::reverse(order);
  return in_order(result, order);
}

}  // namespace

Ints Tensor::strides() const {
  return strides_ ? *strides_ : dense_strides(bounds(shape()), range(rank()));
}

Ints dense_strides(const Ints& sizes, const Ints& order) {
  Ints strides(sizes.size());
  int64_t step = 1;
  for (const int64_t axis : std::views::reverse(order)) {
    strides.at(axis) = step;
    require(!__builtin_mul_overflow(step, std::max<int64_t>(sizes[axis], 1), &step),
            "a number of elements that fits 64 bits");
  }
  return strides;
}

Ints memory_order(const Ints& strides) {
  Ints order = range(std::ssize(strides));
  std::ranges::sort(order, {}, [&](int64_t axis) { return std::pair(-strides[axis], axis); });
  return order;
}

bool is_dense(const Ints& sizes, const Ints& strides) {
  return product(sizes) == 0 || lies_in_order(sizes, strides, memory_order(strides));
}

MemoryFormat memory_format_of(const Tensor& x) {
  if ((x.rank() != 4 && x.rank() != 5) || x.empty()) return MemoryFormat::contiguous;
  const Ints sizes = bounds(x.shape());
  const Ints strides = x.strides();
  const Ints order = channels_last_order(x.rank());
  if (strides[1] == 0) return MemoryFormat::contiguous;
  int64_t least = 0;
  for (const int64_t axis : std::views::reverse(order)) {
    // [N, 1, 1, 1] with equal strides fits both formats, and counts as contiguous.
    if (strides[axis] < least || (axis == 0 && least == strides[1]))
      return MemoryFormat::contiguous;
    least = strides[axis] * sizes[axis];
  }
  return x.rank() == 4 ? MemoryFormat::channels_last : MemoryFormat::channels_last_3d;
}

Tensor in_order(Value result, const Ints& order) {
  if (!result.defined()) return {};
  return {result, dense_strides(bounds(result.shape()), order)};
}

Tensor in_format(Value result, MemoryFormat format) {
  if (!result.defined() || format == MemoryFormat::contiguous) return result;
  require(format != MemoryFormat::preserve, "a definite memory format");
  require(result.rank() == (format == MemoryFormat::channels_last ? 4 : 5), "the format's rank");
  return in_order(result, channels_last_order(result.rank()));
}

Tensor in_format_of(Value result, const Tensor& like) {
  return in_format(result, memory_format_of(like));
}

Tensor preserving(Value result, const Tensor& like, std::optional<MemoryFormat> format) {
  if (format && format != MemoryFormat::preserve) return in_format(result, *format);
  if (is_dense(bounds(like.shape()), like.strides())) return {result, like.strides()};
  return in_voted_order(result, {like});
}

Tensor like_operands(Value result, const Tensors& operands) {
  if (result.rank() < 2) return result;
  const Ints sizes = bounds(result.shape());
  const auto all_lie_in = [&](const Ints& order) {
    return std::ranges::all_of(operands, [&](const Tensor& operand) {
      return !operand.defined() ||
             (operand.shape() == result.shape() && lies_in_order(sizes, operand.strides(), order));
    });
  };
  if (all_lie_in(range(result.rank()))) return result;
  if (result.rank() == 4 && all_lie_in(channels_last_order(4))) {
    return in_format(result, MemoryFormat::channels_last);
  }
  return in_voted_order(result, operands);
}

}  // namespace lazuli::lower
