// The kinds of tensor that the device does not have. PyTorch's own error would list its backends.
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace lazuli::device {
namespace {

void refuse(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack*) {
  const char* kind = keys.has(c10::DispatchKey::NestedTensor) ? "nested"
                     : keys.has(c10::DispatchKey::Quantized)  ? "quantized"
                                                              : "sparse";
  TORCH_CHECK_NOT_IMPLEMENTED(false, "The xla device does not support ", kind,
                              " tensors, which this call of ", op.schema().name(),
                              " needs. Use dense tensors, or keep these on the CPU.");
}

void refuse_all(torch::Library& library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<refuse>());
}

}  // namespace

TORCH_LIBRARY_IMPL(_, SparseXLA, m) { refuse_all(m); }
TORCH_LIBRARY_IMPL(_, SparseCsrXLA, m) { refuse_all(m); }
TORCH_LIBRARY_IMPL(_, NestedTensorXLA, m) { refuse_all(m); }
TORCH_LIBRARY_IMPL(_, QuantizedXLA, m) { refuse_all(m); }

}  // namespace lazuli::device
