// What a node of ours has to do so that compiled autograd can trace it.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

namespace lazuli::device::compat {

using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
using torch::dynamo::autograd::CompiledNodeArgs;
using torch::dynamo::autograd::SwapSavedVariables;

using Derivative = variable_list (*)(const variable_list& grads,
                                     const std::vector<c10::IValue>& arguments);

/// The variables are inputs of the node's op.
void collect(CompiledNodeArgs& arguments, std::initializer_list<const SavedVariable*> variables);
/// Puts a call of `derivative` in the graph. `arguments` gives tensors and booleans.
variable_list trace_call(const torch::autograd::Node& node, SwapSavedVariables& saved,
                         std::initializer_list<SavedVariable*> variables, Derivative derivative,
                         const variable_list& grads,
                         const std::function<std::vector<c10::IValue>()>& arguments);

}  // namespace lazuli::device::compat
