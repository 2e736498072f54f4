#include "device/compat/compiled_autograd.h"

#include <torch/csrc/dynamo/compiled_autograd.h>

#include <map>

namespace lazuli::device::compat {

namespace traced = torch::dynamo::autograd;

void collect(CompiledNodeArgs& arguments, std::initializer_list<const SavedVariable*> variables) {
  for (const SavedVariable* variable : variables) arguments.collect(*variable, /*is_output=*/false);
}

variable_list trace_call(const torch::autograd::Node& node, SwapSavedVariables& saved,
                         std::initializer_list<SavedVariable*> variables, Derivative derivative,
                         const variable_list& grads,
                         const std::function<std::vector<c10::IValue>()>& arguments) {
  for (SavedVariable* variable : variables) saved.before(*variable);
  std::vector<c10::IValue> values = arguments();
  std::vector<at::TypePtr> schema;
  for (c10::IValue& value : values) {
    schema.push_back(value.isBool() ? at::TypePtr(at::BoolType::get())
                                    : at::OptionalType::ofTensor());
    if (value.isTensor() && !value.toTensor().defined()) value = {};
  }
  const auto& compiler = traced::getPyCompilerInterface();
  static auto& names = *new std::map<Derivative, std::string>;  // under compiled autograd's lock
  std::string& name = names[derivative];
  if (name.empty())
    name =
        compiler->bind_function(saved.get_py_compiler(), "Xla" + node.name(), derivative, schema);
  using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
  variable_list results = compiler->call_function(
      saved.get_py_compiler(), "apply_functional", name, grads, values,
      traced::IValuePacker<Metadata>::pack(traced::get_input_metadata(node.next_edges())));
  for (SavedVariable* variable : variables) saved.after(*variable);
  return results;
}

}  // namespace lazuli::device::compat
