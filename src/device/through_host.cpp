#include "device/through_host.h"

#include "device/arguments.h"
#include "device/storage.h"
#include "trace/kernel.h"

namespace lazuli::device {

void call_through_host(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                       const Writing& writing) {
  const trace::PlainDispatch plain;
  const c10::FunctionSchema& schema = op.schema();
  const torch::jit::Stack given = torch::jit::pop(stack, schema.arguments().size());
  c10::Device device(c10::kXLA, current_index());
  std::vector<std::tuple<at::Tensor, at::Tensor, at::Tensor>> written;
  torch::jit::Stack on_host;
  for (size_t i = 0; i < given.size(); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    const auto for_host = [&](const at::Tensor& tensor) {
      if (!tensor.is_xla()) return tensor;
      device = tensor.device();
      if (alias == nullptr || !alias->isWrite()) return tensor.to(c10::kCPU);
      at::Tensor stand_in = writing.stand_in(tensor);
      written.emplace_back(tensor, stand_in, stand_in.tensor_data());
      return stand_in;
    };
    if (given[i].isDevice()) device = given[i].toDevice();
    on_host.push_back(given[i].isDevice() ? c10::Device(c10::kCPU)
                                          : with_each_tensor(given[i], for_host));
  }
  op.callBoxed(on_host);
  for (const auto& [tensor, stand_in, before] : written)
    writing.write_back(tensor, stand_in, before);
  const auto for_device = [&](const at::Tensor& result) {
    for (const auto& [tensor, stand_in, before] : written) {
      if (result.is_same(stand_in)) return tensor;
    }
    return result.to(device);
  };
  for (const c10::IValue& result : on_host) stack.push_back(with_each_tensor(result, for_device));
}

}  // namespace lazuli::device
