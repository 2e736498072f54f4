// Instructions that call a kernel.
#pragma once

#include <array>
#include <bit>
#include "cpu/kernels/targets.h"
#include "cpu/passes.h"
#include "hlo/movement.h"

namespace lazuli::cpu {

/// Whether those of `arrays` that are defined are floats of up to 32 bits, and not empty. Most
/// kernels compute and return f32.
bool suits_kernels(const Values& arrays);

/// The meaning of such an instruction.
struct KernelCall {
  kernels::Kernel kernel = nullptr;
  Ints plan;
};

// These give the results of a composite by a kernel, or nothing if none suits.
Values by_layer_kernel(const Instruction& instruction);
/// `even_small` includes the products that XLA would fuse with their neighbours.
Values by_product_kernel(const Instruction& instruction, bool even_small);

/// The int8s that `x` was converted from, in its arrangement, if there are such.
Value bytes_behind(Value x);

/// `name` is one of kernels/targets.cpp.
Values call(std::string_view name, const Ints& plan, const Values& operands,
            std::vector<Type> results);
/// Result `i` takes the memory of operand `overwritten[i]`.
Values call_in_place(std::string_view name, const Ints& plan, const Values& operands,
                     const Ints& overwritten);

/// A kernel's description of a call is made of int64s alone.
template <class Plan>
Ints numbers_of(const Plan& plan) {
  const auto numbers = std::bit_cast<std::array<int64_t, sizeof(Plan) / sizeof(int64_t)>>(plan);
  return {numbers.begin(), numbers.end()};
}

/// For kernels whose results are all f32.
template <class Plan>
Values call_kernel(std::string_view name, const Plan& plan, const Values& operands,
                   const std::vector<Shape>& results) {
  std::vector<Type> types;
  types.reserve(results.size());
  for (const Shape& shape : results) types.push_back({DType::f32, shape});
  return call(name, numbers_of(plan), operands, std::move(types));
}

}  // namespace lazuli::cpu
