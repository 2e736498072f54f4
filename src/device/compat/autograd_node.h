// PyTorch 2.13 changed the pointer that holds a node of autograd.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/version.h>

namespace lazuli::device::compat {

#if TORCH_VERSION_MINOR >= 13

template <class Node>
using NodePointer = c10::intrusive_ptr<Node>;

template <class Node>
NodePointer<Node> make_node() {
  return c10::make_intrusive<Node>();
}

#else

template <class Node>
using NodePointer = std::shared_ptr<Node>;

/// The deleter takes a long chain of nodes apart without recursion.
template <class Node>
NodePointer<Node> make_node() {
  return {new Node, torch::autograd::deleteNode};
}

#endif

}  // namespace lazuli::device::compat
