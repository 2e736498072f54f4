#include <cmath>
#include <numbers>
#include "cpu/passes.h"
#include "hlo/elementwise.h"

namespace lazuli::cpu {
namespace {

Values with_subnormals(const Instruction& instruction) {
  const std::string_view name = instruction.opcode;
  if (name != "stablehlo.exponential" && name != "stablehlo.log" && name != "stablehlo.rsqrt")
    return {};
  const DType dtype = instruction.types[0].dtype;
  if (!is_floating(dtype) || dtype == DType::f16) return {};  // f16 is computed as f32
  const Value x = cast(instruction.operands[0], dtype == DType::f64 ? dtype : DType::f32);
  const Value one = constant(1, x.dtype());
  if (name == "stablehlo.rsqrt") return {cast(1 / sqrt(x), dtype)};
  if (name == "stablehlo.exponential") {
    const Value is_low = x < (dtype == DType::f64 ? -700 : -80);
    return {cast(exp(select(is_low, x + 64, x)) * select(is_low, std::exp(-64.0), one), dtype)};
  }
  const Value is_low = x < (dtype == DType::f64 ? 0x1p-1000 : 0x1p-120);
  const Value raised = log(x * select(is_low, 0x1p64, one));
  return {cast(select(is_low, raised - 64 * std::numbers::ln2, raised), dtype)};
}

}  // namespace

void reach_subnormals(Builder& program) { program.rewrite(with_subnormals); }

}  // namespace lazuli::cpu
