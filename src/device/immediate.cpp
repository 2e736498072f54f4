#include "device/immediate.h"

#include <ATen/native/Resize.h>

#include "device/arguments.h"
#include "device/storage.h"
#include "run/runtime.h"
#include "trace/apply.h"
#include "trace/kernel.h"

namespace lazuli::device {
namespace {

at::Tensor to_device(const at::Tensor& result, const trace::Op& op, c10::DeviceIndex index) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      !result.is_mkldnn() && !result.is_quantized() && !result.is_nested(), op.name,
      " gives a nested, quantized or oneDNN tensor, which the xla device does not "
      "support. Move its arguments to the CPU first.");
  return result.to(c10::Device(c10::kXLA, index));
}

}  // namespace

void resize_out(const at::Tensor& out, c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  const trace::PlainDispatch plain;
  at::native::resize_output(out, sizes);
  out.as_strided_(sizes, strides);
}

Returns run_immediately(const trace::Signature& signature, const Call& call,
                        std::span<c10::IValue> arguments) {
  const trace::Op& op = *signature.op;
  for (size_t i = 0; i < op.returned_arguments.size(); ++i) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        op.returned_arguments[i] >= 0 || op.handle.schema().returns()[i].alias_info() == nullptr,
        op.name, " returns a view that the xla device cannot make.");
  }
  std::vector<run::HostContents> contents;
  std::vector<c10::Storage> storages;
  for (trace::Slot* slot : call.slots) {
    contents.push_back(
        run::Runtime::of(call.device).read(*slot, {run::Cause::immediate_op, op.name}));
    storages.push_back(contents.back().storage);
  }
  const std::vector<int32_t> written = writable_operands(signature);
  for (const int32_t operand : written) {
    const int32_t input = signature.operands[operand].input;
    if (storages[input].is_alias_of(contents[input].storage))
      storages[input] = trace::copy_on_host(storages[input]);
  }

  const trace::PlainDispatch plain;
  const run::accounts::Doing doing(run::accounts::Activity::first_tier);
  const Clock::time_point start = Clock::now();
  const trace::KernelRun run = run_kernel(signature, storages, call.offsets, call.numbers);
  if (run::accounts::are_kept) {
    const run::accounts::Site site{
        trace::SignaturePtr::reclaim_copy(const_cast<trace::Signature*>(&signature)),
        compile::embedder().user_location()};
    run::accounts::add_ops({&site, 1}, run::accounts::Way::pytorchs_kernel, Clock::now() - start);
  }
  op.host_calls->add();
  Returns returns;
  for (size_t i = 0; i < run.returns.size(); ++i) {
    const int argument = op.returned_arguments[i];
    returns.push_back(argument >= 0
                          ? arguments[argument]
                          : with_each_tensor(run.returns[i], [&](const at::Tensor& result) {
                              return to_device(result, op, call.device);
                            }));
  }
  for (const int32_t operand : written) {
    const at::Tensor& target = *call.operands[operand];
    const at::Tensor& value = run.operands[operand];
    if (target.sizes() != value.sizes()) {
      target.resize_(value.sizes());
      if (value.is_non_overlapping_and_dense()) target.as_strided_(value.sizes(), value.strides());
    }
    target.copy_(value);
  }
  return returns;
}

}  // namespace lazuli::device
