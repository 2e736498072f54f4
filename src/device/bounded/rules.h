// Kernels for the ops that never reach the recorder, as PyTorch or the device has written them for
// plain sizes. A rule gets only the calls that have open sizes.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "device/bounded/arguments.h"

namespace lazuli::device::bounded {

/// Runs, on a stack, the kernel that the op has for plain sizes.
using Usual = std::function<void(torch::jit::Stack&)>;

struct Rule {
  /// The stack holds just the call's arguments. Throwing NeedsFixedSize settles them, and leaves
  /// the call to the usual kernel. So a rule need not word PyTorch's errors.
  using Boxed = void (*)(const c10::OperatorHandle&, const Usual&, torch::jit::Stack&);

  /// Separated by spaces, such as "view slice.Tensor".
  Rule(const char* ops, Boxed function) : ops(ops), run(function) {}

  /// A function with the op's own parameters.
  template <class Function>
  Rule(const char* ops, Function* function) : ops(ops) {
    run = [kernel = c10::KernelFunction::makeFromUnboxedRuntimeFunction(function)](
              const c10::OperatorHandle& op, const Usual&, torch::jit::Stack& stack) {
      kernel.callBoxed(op, {}, &stack);
    };
  }

  const char* ops;
  std::function<void(const c10::OperatorHandle&, const Usual&, torch::jit::Stack&)> run;
};

std::vector<Rule> view_rules();
std::vector<Rule> factory_rules();
std::vector<Rule> composite_rules();
/// These stand in front of autograd.
std::vector<Rule> gradient_rules();

/// Puts the rules in front of the usual kernels, once. That waits for the first count, as it makes
/// those ops a little slower to call.
void install_rules();

/// Counts a call that has to settle its sizes, as "SettledSizes" and under the op's name.
void op_without_rule(const std::string& name);

}  // namespace lazuli::device::bounded
