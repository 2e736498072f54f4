#include "device/unedited/mixing.h"

#include "device/arguments.h"
#include "trace/kernel.h"

namespace lazuli::device {

std::optional<Returns> bring_together(const trace::Op& op, std::span<c10::IValue> arguments) {
  if (!op.built_in) return std::nullopt;
  const auto is_on_host = [](const at::Tensor& tensor) { return tensor.is_cpu(); };
  const auto is_host_array = [](const at::Tensor& tensor) {
    return tensor.is_cpu() && tensor.dim() > 0;
  };
  std::optional<c10::Device> device;
  bool has_host_array = false;
  bool writes_host = false;
  bool writes_device = false;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const at::Tensor* ours = first_on_device(arguments[i]);
    if (ours != nullptr && !device) device = ours->device();
    has_host_array |= find_tensor(arguments[i], is_host_array) != nullptr;
    if (!op.parameters[i].written) continue;
    writes_host |= find_tensor(arguments[i], is_on_host) != nullptr;
    writes_device |= ours != nullptr;
  }
  if (!device || (writes_host ? writes_device : !has_host_array)) return std::nullopt;
  const trace::PlainDispatch plain;
  for (c10::IValue& argument : arguments) {
    argument = with_each_tensor(argument, [&](const at::Tensor& tensor) {
      if (writes_host) return tensor.to(c10::kCPU);
      return is_host_array(tensor) ? tensor.to(*device) : tensor;
    });
  }
  if (!writes_host) return std::nullopt;
  torch::jit::Stack stack(arguments.begin(), arguments.end());
  op.handle.callBoxed(stack);
  return Returns(stack.begin(), stack.end());
}

}  // namespace lazuli::device
