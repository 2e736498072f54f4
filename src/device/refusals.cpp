// The kinds of tensor that the device does not have. PyTorch's own error would list its backends.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace lazuli::device {
namespace {

constexpr char nested[] = "nested", quantized[] = "quantized";

template <const char* kind>
void refuse(const c10::OperatorHandle& op, torch::jit::Stack*) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, "The xla device does not support ", kind,
                              " tensors, which this call of ", op.schema().name(),
                              " needs. Use dense tensors, or keep these on the CPU.");
}

template <const char* kind>
void refuse_all(torch::Library& library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<refuse<kind>>());
}

/// A composite kernel comes before the fallback, and would assert or leave the tensor on the CPU.
template <const char* kind>
void refuse_composite(torch::Library& library, const char* name) {
  library.impl(name, torch::CppFunction::makeFromBoxedFunction<refuse<kind>>());
}

}  // namespace

TORCH_LIBRARY_IMPL(_, NestedTensorXLA, m) { refuse_all<nested>(m); }
TORCH_LIBRARY_IMPL(_, QuantizedXLA, m) { refuse_all<quantized>(m); }

TORCH_LIBRARY_IMPL(aten, QuantizedXLA, m) { refuse_composite<quantized>(m, "_to_copy"); }
TORCH_LIBRARY_IMPL(aten, XLA, m) { refuse_composite<nested>(m, "_nested_tensor_from_tensor_list"); }

}  // namespace lazuli::device
