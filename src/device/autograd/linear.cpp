// For a batch of sequences, PyTorch makes five autograd nodes of a linear layer, and on `xla` it
// rounds the product before adding the bias. Here it is one node and one `addmm`, as on the CPU.
#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/linear_native.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/library.h>

#include "device/compat/autograd_node.h"
#include "device/compat/compiled_autograd.h"

namespace lazuli::device {
namespace {

using at::Tensor;
namespace autograd = torch::autograd;

/// Not a subclass, a wrapper of `torch.func`, a dual number or a tensor with an open size.
bool is_plain(const Tensor& tensor) {
  static const c10::DispatchKeySet usual{c10::DispatchKey::XLA, c10::DispatchKey::AutogradXLA,
                                         c10::DispatchKey::AutocastXLA,
                                         c10::DispatchKey::ADInplaceOrView};
  return tensor.is_xla() && usual.has_all(tensor.key_set()) &&
         !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides() &&
         !tensor._fw_grad(/*level=*/0).defined();
}

Tensor as_rows(const Tensor& batch) { return batch.reshape_symint({-1, batch.sym_size(-1)}); }

/// The rows as a batch like `like`.
Tensor as_batch(const Tensor& rows, const Tensor& like) {
  c10::SymDimVector sizes(like.sym_sizes());
  sizes.back() = rows.sym_size(1);
  return at::_unsafe_view_symint(rows, sizes);
}

enum : uint8_t { of_input, of_weight, of_bias };

/// `input` and `weight` are undefined unless the other's gradient is wanted.
autograd::variable_list gradients(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                  bool wants_bias) {
  autograd::variable_list results(3);
  if (!grad.defined()) return results;
  std::optional<at::AutoDispatchBelowADInplaceOrView> untracked;
  if (!at::GradMode::is_enabled() && is_plain(grad)) untracked.emplace();
  const Tensor rows = as_rows(grad);
  if (weight.defined()) results[of_input] = as_batch(rows.mm(weight), grad);
  if (input.defined()) results[of_weight] = rows.t().mm(as_rows(input));
  if (wants_bias) results[of_bias] = rows.sum(0);
  return results;
}

autograd::variable_list traced_gradients(const autograd::variable_list& grads,
                                         const std::vector<c10::IValue>& saved) {
  const auto tensor = [&](size_t i) { return saved[i].isNone() ? Tensor() : saved[i].toTensor(); };
  return gradients(grads[0], tensor(0), tensor(1), saved[2].toBool());
}

struct LinearBackward final : autograd::Node {
  std::string name() const override { return "LinearBackward"; }

  void release_variables() override {
    const std::lock_guard lock(mutex_);
    input.reset_data();
    weight.reset_data();
  }

  Tensor needed_input() const {
    return task_should_compute_output(of_weight) ? input.unpack() : Tensor();
  }
  Tensor needed_weight() const {
    return task_should_compute_output(of_input) ? weight.unpack() : Tensor();
  }

  autograd::variable_list apply(autograd::variable_list&& grads) override {
    const std::lock_guard lock(mutex_);
    return gradients(std::move(grads)[0], needed_input(), needed_weight(),
                     task_should_compute_output(of_bias));
  }

  void compiled_args(compat::CompiledNodeArgs& arguments) const override {
    compat::collect(arguments, {&input, &weight});
  }

  autograd::variable_list apply_with_saved(const autograd::variable_list& grads,
                                           compat::SwapSavedVariables& saved) override {
    return compat::trace_call(*this, saved, {&input, &weight}, traced_gradients, grads, [&] {
      return std::vector<c10::IValue>{needed_input(), needed_weight(),
                                      task_should_compute_output(of_bias)};
    });
  }

  autograd::SavedVariable input, weight;
};

/// Whether the call is a valid one on a batch. PyTorch's own kernel words the errors.
bool suits(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  const auto is_like_input = [&](const Tensor& tensor) {
    return is_plain(tensor) && tensor.dtype() == input.dtype() && tensor.numel() > 0;
  };
  return input.is_floating_point() && is_like_input(input) && is_like_input(weight) &&
         input.dim() > 2 && weight.dim() == 2 && input.size(-1) == weight.size(1) &&
         (!bias.defined() || (is_like_input(bias) && bias.sizes() == weight.sizes().slice(0, 1)));
}

template <bool UnderAutograd>
Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& maybe_bias) {
  const Tensor bias = maybe_bias.value_or(Tensor());
  if (!suits(input, weight, bias)) return at::native::linear(input, weight, maybe_bias);
  compat::NodePointer<LinearBackward> node;
  if (UnderAutograd && autograd::compute_requires_grad(input, weight, bias)) {
    node = compat::make_node<LinearBackward>();
    node->set_next_edges(autograd::collect_next_edges(input, weight, bias));
    if (weight.requires_grad()) node->input = {input, /*is_output=*/false};
    if (input.requires_grad()) node->weight = {weight, /*is_output=*/false};
  }
  const Tensor result = [&] {
    const at::AutoDispatchBelowADInplaceOrView untracked;
    const Tensor rows = as_rows(input);
    return as_batch(bias.defined() ? at::addmm(bias, rows, weight.t()) : rows.mm(weight.t()),
                    input);
  }();
  if (node) autograd::set_history(result, node);
  return result;
}

TORCH_LIBRARY_IMPL(aten, XLA, library) { library.impl("linear", linear<false>); }
TORCH_LIBRARY_IMPL(aten, AutogradXLA, library) { library.impl("linear", linear<true>); }

}  // namespace
}  // namespace lazuli::device
