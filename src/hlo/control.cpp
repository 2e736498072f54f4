#include "hlo/control.h"

#include <utility>

namespace lazuli::hlo {

Values while_loop(const Values& state, const std::function<Value(const Values&)>& condition,
                  const std::function<Values(const Values&)>& body) {
  const std::vector<Type> types = types_of(state);
  Region test = region(types, [&](const Values& now) { return Values{condition(now)}; });
  Region step = region(types, body);
  require(types_of(step.results) == types, "a loop body that keeps the state's types");
  return emit({.opcode = "stablehlo.while",
               .operands = state,
               .types = types,
               .regions = {std::move(test), std::move(step)}});
}

Values for_loop(Dim count, const Values& state,
                const std::function<Values(Value, const Values&)>& body) {
  Values results = while_loop(
      joined(state, {constant(0, DType::s64)}),
      [&](const Values& now) { return now.back() < size_value(count, DType::s64); },
      [&](const Values& now) {
        return joined(body(now.back(), {now.begin(), now.end() - 1}), {now.back() + 1});
      });
  results.pop_back();
  return results;
}

Values conditional(Value condition, const std::function<Values()>& if_true,
                   const std::function<Values()>& if_false) {
  Region first = region({}, [&](const Values&) { return if_true(); });
  Region second = region({}, [&](const Values&) { return if_false(); });
  const std::vector<Type> types = types_of(first.results);
  require(types_of(second.results) == types, "branches with results of the same types");
  return emit({.opcode = "stablehlo.if",
               .operands = {condition},
               .types = types,
               .regions = {std::move(first), std::move(second)}});
}

Values optimization_barrier(const Values& values) {
  return emit(
      {.opcode = "stablehlo.optimization_barrier", .operands = values, .types = types_of(values)});
}

Values ffi_call(std::string_view target, const Values& operands, std::vector<Type> results,
                const std::vector<std::pair<std::string_view, int64_t>>& attributes) {
  std::vector<std::string> entries;
  entries.reserve(attributes.size());
  for (const auto& [name, value] : attributes)
    entries.push_back(text(name, " = ", value, " : i64"));
  return emit({.opcode = "stablehlo.custom_call",
               .operands = operands,
               .types = std::move(results),
               .attributes = {{"call_target_name", mlir_string(target)},
                              {"api_version", "4 : i32"},
                              {"backend_config", text('{', entries, '}')}}});
}

}  // namespace lazuli::hlo
