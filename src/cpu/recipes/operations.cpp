#include "cpu/recipes/operations.h"

#include <optional>
#include <unordered_map>

#include "cpu/kernels/routines.h"
#include "hlo/elementwise.h"

namespace lazuli::cpu {
namespace {

using kernels::Operation;

std::optional<Operation> operation_of(const hlo::Instruction& instruction) {
  static const auto& known = *new std::unordered_map<std::string_view, Operation>{
      {"stablehlo.add", Operation::add},
      {"stablehlo.subtract", Operation::subtract},
      {"stablehlo.multiply", Operation::multiply},
      {"stablehlo.divide", Operation::divide},
      {"stablehlo.negate", Operation::negate},
      {"stablehlo.abs", Operation::absolute},
      {"stablehlo.maximum", Operation::maximum},
      {"stablehlo.minimum", Operation::minimum},
      {"stablehlo.sqrt", Operation::square_root},
      {"stablehlo.rsqrt", Operation::reciprocal_root},
      {"stablehlo.is_finite", Operation::is_finite},
      {"stablehlo.select", Operation::select},
      {"stablehlo.exponential", Operation::exp},
      {"stablehlo.tanh", Operation::tanh},
      {"stablehlo.logistic", Operation::logistic},
      {"stablehlo.log", Operation::log},
      {"stablehlo.log_plus_one", Operation::log1p},
      {"stablehlo.exponential_minus_one", Operation::expm1},
      {"stablehlo.sine", Operation::sine},
      {"stablehlo.cosine", Operation::cosine},
      {"stablehlo.power", Operation::power},
      {"stablehlo.floor", Operation::floor},
      {"stablehlo.ceil", Operation::ceil},
      {"stablehlo.xor", Operation::bit_xor},
      {"stablehlo.and", Operation::bit_and},
      {"stablehlo.or", Operation::bit_or},
      {"stablehlo.not", Operation::bit_not},
      {"chlo.erf", Operation::erf},
  };
  if (const auto found = known.find(instruction.opcode); found != known.end()) return found->second;
  const auto* comparison = instruction.as<hlo::Comparison>();
  if (comparison == nullptr) return std::nullopt;
  return static_cast<Operation>(static_cast<int>(Operation::equal) + static_cast<int>(*comparison));
}

}  // namespace

kernels::ElementFunction function_for(Operation operation, DType dtype) {
  if (is_complex(dtype)) return nullptr;
  return kernels::routines().element_function(operation, dtype, byte_size(dtype));
}

kernels::ElementFunction function_for(const hlo::Instruction& instruction) {
  constexpr int64_t most_one_by_one = 128;
  const hlo::Value last = instruction.operands.back();
  if (instruction.opcode == "stablehlo.convert")
    return kernels::routines().conversion(last.dtype(), instruction.types[0].dtype);
  const std::optional<Operation> operation = operation_of(instruction);
  if (!operation) return nullptr;
  const bool is_slow = *operation >= (last.dtype() == DType::f32 ? Operation::log : Operation::exp);
  if (is_slow && last.count().bound() > most_one_by_one) return nullptr;
  return function_for(*operation, last.dtype());
}

kernels::ElementFunction function_for(const hlo::Region& combiner) {
  const hlo::Instruction& result = combiner.results[0].instruction();
  const auto is_argument = [&](size_t i) {
    return &result.operands[i].instruction() == &combiner.arguments[i].instruction();
  };
  const bool is_plain = combiner.arguments.size() == 2 && result.is_elementwise &&
                        result.operands.size() == 2 && is_argument(0) && is_argument(1);
  return is_plain ? function_for(result) : nullptr;
}

}  // namespace lazuli::cpu
