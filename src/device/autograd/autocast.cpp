// torch.autocast("xla") casts the ops that torch.autocast("cpu") casts, and in the same way.
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <span>
#include <string_view>

namespace lazuli::device {
namespace {

// The dispatcher tells which ops the CPU casts, but not to what. Those not listed here get f32.
constexpr std::string_view run_in_low_precision[] = {"_addmm_activation",
                                                     "_convolution",
                                                     "_native_multi_head_attention",
                                                     "addbmm",
                                                     "addmm",
                                                     "baddbmm",
                                                     "bmm",
                                                     "conv1d",
                                                     "conv2d",
                                                     "conv3d",
                                                     "conv_tbc",
                                                     "conv_transpose1d",
                                                     "conv_transpose2d",
                                                     "conv_transpose3d",
                                                     "linalg_vecdot",
                                                     "linear",
                                                     "matmul",
                                                     "mkldnn_rnn_layer",
                                                     "mm",
                                                     "prelu",
                                                     "scaled_dot_product_attention"};
constexpr std::string_view run_in_widest_type[] = {"cat", "index_copy", "stack"};

using Arguments = std::span<c10::IValue>;

at::ScalarType low_precision(Arguments /*unused*/) {
  return at::autocast::get_autocast_dtype(at::kXLA);
}

at::ScalarType full_precision(Arguments /*unused*/) { return at::kFloat; }

at::ScalarType widest_type(Arguments arguments) {
  at::ScalarType widest = low_precision(arguments);
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor()) {
      widest = at::autocast::prioritize(widest, argument.toTensor(), at::kXLA);
    } else if (argument.isTensorList()) {
      for (const at::Tensor& tensor : argument.toTensorVector()) {
        widest = at::autocast::prioritize(widest, tensor, at::kXLA);
      }
    }
  }
  return widest;
}

template <at::ScalarType (*Choose)(Arguments)>
void cast_and_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastXLA);
  const Arguments arguments = Arguments(*stack).last(op.schema().arguments().size());
  const at::ScalarType dtype = Choose(arguments);
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor()) {
      argument = at::autocast::cached_cast(dtype, argument.toTensor(), at::kXLA);
    } else if (argument.isTensorList()) {
      std::vector<at::Tensor> tensors = argument.toTensorVector();
      for (at::Tensor& each : tensors) each = at::autocast::cached_cast(dtype, each, at::kXLA);
      argument = tensors;
    }
  }
  op.callBoxed(stack);
}

torch::CppFunction rule_for(std::string_view op) {
  if (std::ranges::count(run_in_low_precision, op) > 0) {
    return torch::CppFunction::makeFromBoxedFunction<cast_and_call<low_precision>>();
  }
  if (std::ranges::count(run_in_widest_type, op) > 0) {
    return torch::CppFunction::makeFromBoxedFunction<cast_and_call<widest_type>>();
  }
  return torch::CppFunction::makeFromBoxedFunction<cast_and_call<full_precision>>();
}

TORCH_LIBRARY_IMPL(_, AutocastXLA, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, AutocastXLA, library) {
  constexpr std::string_view prefix = "aten::";
  for (const c10::OperatorName& op :
       c10::Dispatcher::singleton().getRegistrationsForDispatchKey(c10::DispatchKey::AutocastCPU)) {
    if (!op.name.starts_with(prefix)) continue;
    library.impl(toString(op).c_str(), rule_for(std::string_view(op.name).substr(prefix.size())));
  }
}

}  // namespace
}  // namespace lazuli::device
