#include "device/foreach.h"

#include "device/bounded/bounded.h"
#include "device/record.h"

namespace lazuli::device {
namespace {

bool are_on_one_device(std::span<const c10::IValue> arguments) {
  std::optional<c10::Device> device;
  const auto fits = [&](const c10::IValue& value) {
    if (!value.isTensor()) return true;
    if (!device) device = value.toTensor().device();
    return value.toTensor().device() == *device;
  };
  return std::ranges::all_of(arguments, [&](const c10::IValue& argument) {
    return argument.isList() ? std::ranges::all_of(argument.toListRef(), fits) : fits(argument);
  });
}

/// Whether no item can see what another writes.
bool writes_apart(const trace::Signature& signature) {
  if (signature.operands.size() == signature.inputs.size()) return true;
  std::vector<int32_t> users(signature.inputs.size());
  for (const trace::Signature::Operand& operand : signature.operands) ++users[operand.input];
  return std::ranges::all_of(signature.writes, [&](const trace::Signature::Write& write) {
    return users[write.input] == 1;
  });
}

/// PyTorch leaves this to the kernel of a `_foreach_*` op.
void count_writes(const c10::IValue& list) {
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::ADInplaceOrView)) return;
  for (const c10::IValue& item : list.toListRef()) item.unsafeToTensorImpl()->bump_version();
}

std::optional<Returns> try_whole(const trace::Op& op, std::span<c10::IValue> arguments) {
  // `torch.jit.trace` passes over an op that returns nothing, and notes the ones that it calls.
  if (c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer)) return std::nullopt;
  if (!are_on_one_device(arguments) || (bounded::in_use() && bounded::has_symbols(arguments)))
    return std::nullopt;
  Call call(op, arguments);
  const trace::SignaturePtr signature = signature_of(call);
  if (signature->route != trace::Signature::Route::lowered || signature->may_fail ||
      !writes_apart(*signature)) {
    return std::nullopt;
  }
  if (op.parameters[0].written) count_writes(arguments[0]);
  return record(op, arguments, call);
}

}  // namespace

void record_foreach(const trace::Op& op, torch::jit::Stack& stack) {
  const size_t count = op.parameters.size();
  std::optional<Returns> returns = try_whole(op, std::span(stack).last(count));
  if (!returns) {
    return op.handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, stack);
  }
  torch::jit::drop(stack, count);
  for (c10::IValue& returned : *returns) stack.push_back(std::move(returned));
}

}  // namespace lazuli::device
