#include "device/compat/backward_graph.h"

#include <c10/util/flat_hash_map.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>

namespace lazuli::device::compat {

bool backward_reaches_device(const std::vector<at::Tensor>& roots) {
  if (std::ranges::any_of(roots, &at::Tensor::is_xla)) return true;
  ska::flat_hash_set<const torch::autograd::Node*> seen;
  std::vector<const torch::autograd::Node*> waiting;
  const auto visit = [&](const torch::autograd::Node* node) {
    if (node != nullptr && seen.insert(node).second) waiting.push_back(node);
  };
  for (const at::Tensor& root : roots) visit(root.grad_fn().get());
  while (!waiting.empty()) {
    const torch::autograd::Node& node = *waiting.back();
    waiting.pop_back();
    for (uint32_t i = 0; i < node.num_inputs(); ++i) {
      const torch::autograd::InputMetadata& input = node.input_metadata(i);
      if (!input.was_default_constructed() && input.device().is_xla()) return true;
    }
    for (const torch::autograd::Edge& edge : node.next_edges()) visit(edge.function.get());
  }
  return false;
}

}  // namespace lazuli::device::compat
