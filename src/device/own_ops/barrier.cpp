// An op that means something only to the compiler, which may not merge or move work across it.
// Whatever reads `tensors` later also waits for `after`.
#include <torch/library.h>

namespace lazuli::device {

TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  m.def("barrier_(Tensor(a!)[] tensors, Tensor? after=None) -> ()");
}

TORCH_LIBRARY_IMPL(lazuli, CPU, m) {
  m.impl("barrier_", [](at::TensorList, const std::optional<at::Tensor>&) {});
}

}  // namespace lazuli::device
