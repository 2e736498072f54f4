// The fused Adam and AdamW are recorded as one op of our own, which takes `1 - beta` for each beta.
// A program in f32 could not work that out: 0.999 would give 0.00099998713, and 1 - 1e-8 would give
// 0.
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_fused_adam_ops.h>
#include <ATen/ops/_fused_adamw_ops.h>
#include <torch/library.h>

namespace lazuli::device {
namespace {

using at::TensorList;
using MaybeTensor = std::optional<at::Tensor>;

void adam_on_cpu(TensorList params, TensorList grads, TensorList means, TensorList squares,
                 TensorList peaks, TensorList steps, const at::Tensor& lr, double mean_fade,
                 double square_fade, double weight_decay, double eps, bool decoupled, bool amsgrad,
                 bool maximize, const MaybeTensor& grad_scale, const MaybeTensor& found_inf) {
  const auto kernel =
      decoupled ? at::_ops::_fused_adamw__tensor_lr::call : at::_ops::_fused_adam__tensor_lr::call;
  kernel(params, grads, means, squares, peaks, steps, lr, 1 - mean_fade, 1 - square_fade,
         weight_decay, eps, amsgrad, maximize, grad_scale, found_inf);
}

const at::Tensor& as_tensor(const at::Tensor& lr) { return lr; }
at::Tensor as_tensor(double lr) { return at::native::wrapped_scalar_tensor(lr); }

template <class Rate, bool Decoupled>
void adam(TensorList params, TensorList grads, TensorList means, TensorList squares,
          TensorList peaks, TensorList steps, Rate lr, double beta1, double beta2,
          double weight_decay, double eps, bool amsgrad, bool maximize,
          const MaybeTensor& grad_scale, const MaybeTensor& found_inf) {
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("lazuli::adam_", "")
                             .typed<decltype(adam_on_cpu)>();
  op.call(params, grads, means, squares, peaks, steps, as_tensor(lr), 1 - beta1, 1 - beta2,
          weight_decay, eps, Decoupled, amsgrad, maximize, grad_scale, found_inf);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  m.def(
      "adam_(Tensor(a!)[] params, Tensor(b!)[] grads, Tensor(c!)[] means, Tensor(d!)[] squares, "
      "Tensor(e!)[] peaks, Tensor[] steps, Tensor lr, float mean_fade, float square_fade, "
      "float weight_decay, float eps, bool decoupled, bool amsgrad, bool maximize, "
      "Tensor? grad_scale, Tensor? found_inf) -> ()");
  m.impl("adam_", c10::DispatchKey::CPU, adam_on_cpu);
}

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("_fused_adam_", adam<double, false>);
  m.impl("_fused_adam_.tensor_lr", adam<const at::Tensor&, false>);
  m.impl("_fused_adamw_", adam<double, true>);
  m.impl("_fused_adamw_.tensor_lr", adam<const at::Tensor&, true>);
}

}  // namespace lazuli::device
