#include "device/bounded/rules.h"

#include <torch/library.h>

#include <mutex>
#include <sstream>

#include "base/metrics.h"
#include "device/bounded/bounded.h"
#include "device/overrides.h"

namespace lazuli::device::bounded {
namespace {

using c10::DispatchKey;
using c10::OperatorHandle;
using torch::jit::Stack;

class Interceptor final : public c10::OperatorKernel {
 public:
  Interceptor(c10::SafeKernelFunction usual, Rule rule)
      : usual_(std::move(usual)), rule_(std::move(rule)) {}

  void operator()(const OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const size_t count = op.schema().arguments().size();
    const Arguments arguments(stack->data() + stack->size() - count, count);
    if (has_symbols(arguments) && drop_settled(arguments)) {
      try {
        Stack own(arguments.begin(), arguments.end());
        rule_.run(op, [&](Stack& given) { usual_.callBoxed(op, keys, &given); }, own);
        torch::jit::drop(*stack, count);
        std::ranges::move(own, std::back_inserter(*stack));
        return;
      } catch (const hlo::NeedsFixedSize&) {
        op_without_rule(op.schema().name());
        settle(arguments);
      }
    }
    usual_.callBoxed(op, keys, stack);
  }

 private:
  c10::SafeKernelFunction usual_;
  Rule rule_;
};

/// Nothing tells beforehand whether a kernel takes the SymInts that its schema promises. Those that
/// do not say so before they do anything.
void integers_if_needed(const OperatorHandle&, const Usual& usual, Stack& stack) {
  Stack arguments = stack;
  try {
    return usual(stack);
  } catch (const c10::Error& error) {
    if (error.msg().find("expected to contain only concrete integers") == std::string::npos) throw;
  }
  read_integers(arguments);
  stack = std::move(arguments);
  usual(stack);
}

/// Lets `torch.zeros(x.shape)` make a tensor on the CPU.
void integers_for_other_devices(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const auto is_ours = [](const c10::IValue& value) {
    return value.isDevice() && value.toDevice().is_xla();
  };
  if (std::ranges::none_of(stack, is_ours)) read_integers(stack);
  usual(stack);
}

bool takes_sizes(const OperatorHandle& op) {
  return std::ranges::any_of(op.schema().arguments(), [](const c10::Argument& argument) {
    const auto optional = argument.real_type()->cast<c10::OptionalType>();
    return *(optional ? optional->getElementType() : argument.real_type()) ==
           *c10::ListType::ofSymInts();
  });
}

/// Autograd sees only the pieces of such an op, and so calls its kernel from a key of its own.
bool is_composite(const OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         !op.hasKernelForDispatchKey(DispatchKey::CPU) &&
         !op.hasKernelForDispatchKey(DispatchKey::XLA);
}

/// A composite that we replace at the autograd key too, so that it never gets to the device's.
bool skips_autograd(const OperatorHandle& op) {
  return op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd) &&
         op.hasKernelForDispatchKey(DispatchKey::AutogradXLA);
}

void intercept(const OperatorHandle& op, const std::vector<DispatchKey>& keys, const Rule& rule) {
  static torch::Library& library =
      *new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  std::vector<std::unique_ptr<Interceptor>> interceptors;
  for (const DispatchKey key : keys) {
    interceptors.push_back(
        std::make_unique<Interceptor>(op.getComputedKernelForDispatchKey(key), rule));
  }
  for (size_t i = 0; i < keys.size(); ++i) {
    library.impl(c10::toString(op.operator_name()).c_str(),
                 torch::dispatch(keys[i], torch::CppFunction::makeFromBoxedFunctor(
                                              std::move(interceptors[i]))));
  }
}

void intercept(const OperatorHandle& op, const Rule& rule) {
  if (is_composite(op) || skips_autograd(op)) {
    intercept(op, {DispatchKey::AutogradXLA, DispatchKey::XLA}, rule);
  } else {
    intercept(op, {DispatchKey::XLA}, rule);
  }
}

std::vector<OperatorHandle> ops_of(const Rule& rule) {
  std::vector<OperatorHandle> ops;
  std::istringstream names(rule.ops);
  for (std::string name; names >> name;) {
    const size_t dot = name.find('.');
    const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
    ops.push_back(c10::Dispatcher::singleton().findSchemaOrThrow(
        ("aten::" + name.substr(0, dot)).c_str(), overload.c_str()));
  }
  return ops;
}

void intercept_all() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::unordered_set<OperatorHandle> taken;
  for (const Rule& rule :
       hlo::joined(hlo::joined(view_rules(), factory_rules()), composite_rules())) {
    for (const OperatorHandle& op : ops_of(rule)) {
      taken.insert(op);
      intercept(op, rule);
    }
  }
  for (const Rule& rule : gradient_rules()) {
    for (const OperatorHandle& op : ops_of(rule)) intercept(op, {DispatchKey::AutogradXLA}, rule);
  }
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (!op || !takes_sizes(*op)) continue;
    if (op->hasKernelForDispatchKey(DispatchKey::BackendSelect)) {
      intercept(*op, {DispatchKey::BackendSelect}, {"", integers_for_other_devices});
    }
    // The other composites pass their SymInts on.
    const bool may_refuse =
        is_composite(*op) ? name.name.find("upsample") != std::string::npos
                          : op->hasKernelForDispatchKey(DispatchKey::XLA) ||
                                op->hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd);
    if (may_refuse && !taken.contains(*op)) intercept(*op, {"", integers_if_needed});
  }
}

}  // namespace

void install_rules() {
  if (!in_use()) before_first_count()();  // it takes the GIL, so not inside `call_once`
  static std::once_flag once;
  std::call_once(once, [] {
    const QuietOverrides quiet;
    intercept_all();
    any_count_made = true;
  });
}

void op_without_rule(const std::string& name) {
  static Counter& calls = Counter::named("SettledSizes");
  calls.add();
  Counter::named("SettledSizes/" + name.substr(name.find("::") + 2)).add();
}

}  // namespace lazuli::device::bounded
