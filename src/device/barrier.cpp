// An op that means something only to the compiler, which may not merge or move work across it.
#include <torch/library.h>

namespace lazuli::device {

TORCH_LIBRARY_FRAGMENT(lazuli, m) { m.def("barrier_(Tensor(a!)[] tensors) -> ()"); }

TORCH_LIBRARY_IMPL(lazuli, CPU, m) {
  m.impl("barrier_", [](at::TensorList) {});
}

}  // namespace lazuli::device
