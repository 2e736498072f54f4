#include "cpu/calls.h"
#include <algorithm>

namespace lazuli::cpu {

bool suits_kernels(const Values& arrays) {
  return std::ranges::all_of(arrays, [](Value x) {
    return !x.defined() || (compute_type(x.dtype()) == DType::f32 && !x.empty());
  });
}

Values call(std::string_view name, const Ints& plan, const Values& operands,
            std::vector<Type> results) {
  const std::string target = text("lazuli_", name);
  return emit({.opcode = "stablehlo.custom_call",
               .operands = operands,
               .types = std::move(results),
               .attributes = {{"call_target_name", mlir_string(target)},
                              {"api_version", "4 : i32"},
                              {"backend_config", text("{plan = array<i64: ", plan, ">}")}},
               .meaning = KernelCall{kernels::kernel_named(target), plan}});
}

Values call_in_place(std::string_view name, const Ints& plan, const Values& operands,
                     const Ints& overwritten) {
  Values results = call(name, plan, operands, types_of(pick(operands, overwritten)));
  const bool is_tuple = results.size() > 1;
  std::vector<std::string> aliases;
  for (const int64_t operand : overwritten) {
    aliases.push_back(text("#stablehlo.output_operand_alias<output_tuple_indices = [",
                           is_tuple ? text(aliases.size()) : "", "], operand_index = ", operand,
                           ", operand_tuple_indices = []>"));
  }
  Instruction& whole = (is_tuple ? results[0].instruction().operands[0] : results[0]).instruction();
  whole.attributes.push_back({"output_operand_aliases", text('[', aliases, ']')});
  return results;
}

}  // namespace lazuli::cpu
