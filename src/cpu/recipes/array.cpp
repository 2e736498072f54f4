#include "cpu/recipes/array.h"

#include "cpu/placement.h"

namespace lazuli::cpu {

Array Array::dense(int64_t place, int64_t offset, const Type& type) {
  Array array{place, offset, type.dtype, bounds(type.shape), Ints(type.shape.size(), 1)};
  for (int64_t i = std::ssize(array.sizes) - 1; i > 0; --i)
    array.strides[i - 1] = array.strides[i] * array.sizes[i];
  return array;
}

bool Array::is_dense() const {
  for (int64_t i = std::ssize(sizes) - 1, stride = 1; i >= 0; stride *= sizes[i--]) {
    if (sizes[i] != 1 && strides[i] != stride) return false;
  }
  return true;
}

bool Array::coincides_with(const Array& other) const {
  if (place != other.place || offset != other.offset || sizes != other.sizes ||
      byte_size(dtype) != byte_size(other.dtype)) {
    return false;
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] != 1 && strides[i] != other.strides[i]) return false;
  }
  return true;
}

Array Array::transposed(const Ints& permutation) const {
  return {place, offset, dtype, pick(sizes, permutation), pick(strides, permutation)};
}

std::optional<Array> Array::reshaped(const Ints& shape) const {
  std::optional<Ints> steps = reshaped_strides(sizes, strides, shape);
  if (!steps) return std::nullopt;
  return Array{place, offset, dtype, shape, std::move(*steps)};
}

bool is_view(const Instruction& instruction) {
  const std::string_view opcode = instruction.opcode;
  if (instruction.is_elementwise) return opcode == "stablehlo.bitcast_convert";
  return opcode == "stablehlo.broadcast_in_dim" || opcode == "stablehlo.reshape" ||
         opcode == "stablehlo.transpose" || opcode == "stablehlo.slice" ||
         opcode == "stablehlo.reverse" || opcode == Strewn::memory;
}

std::optional<Array> view_of(Array operand, const Instruction& view) {
  const Type& type = view.types[0];
  if (view.opcode == "stablehlo.reshape") return operand.reshaped(bounds(type.shape));
  if (view.opcode == "stablehlo.transpose") return operand.transposed(view.ints("permutation"));
  if (view.opcode == Strewn::memory) return Array::dense(operand.place, operand.offset, type);
  const int64_t bytes = byte_size(type.dtype);
  if (view.opcode == "stablehlo.broadcast_in_dim") {
    Ints strides(type.shape.size(), 0);
    for (size_t i = 0; i < operand.sizes.size(); ++i) {
      if (operand.sizes[i] != 1) strides[view.ints("broadcast_dimensions")[i]] = operand.strides[i];
    }
    operand.strides = std::move(strides);
  } else if (view.opcode == "stablehlo.slice") {
    for (size_t i = 0; i < operand.sizes.size(); ++i) {
      operand.offset += view.ints("start_indices")[i] * operand.strides[i] * bytes;
      operand.strides[i] *= view.ints("strides")[i];
    }
  } else if (view.opcode == "stablehlo.reverse") {
    for (const int64_t axis : view.ints("dimensions")) {
      operand.offset += (operand.sizes[axis] - 1) * operand.strides[axis] * bytes;
      operand.strides[axis] *= -1;
    }
  }
  operand.dtype = type.dtype;
  operand.sizes = bounds(type.shape);
  return operand;
}

}  // namespace lazuli::cpu
