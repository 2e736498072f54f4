// Ops whose derivatives, as PyTorch writes them, ask for a size and so would cut a backward pass.
#include <ATen/ops/linalg_vector_norm.h>
#include <torch/csrc/autograd/custom_function.h>

#include "device/bounded/rules.h"

namespace lazuli::device::bounded {
namespace {

using at::Tensor;
using c10::OperatorHandle;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using torch::jit::Stack;

bool is_differentiated(const Tensor& self) {
  return at::GradMode::is_enabled() && self.requires_grad() && self.is_floating_point();
}

struct BoundedCumsum : torch::autograd::Function<BoundedCumsum> {
  static Tensor forward(AutogradContext* context, const Tensor& self, int64_t dim) {
    context->saved_data["dim"] = dim;
    return self.cumsum(dim);
  }

  static variable_list backward(AutogradContext* context, variable_list grads) {
    const int64_t dim = context->saved_data["dim"].toInt();
    return {grads[0].flip(dim).cumsum(dim).flip(dim), Tensor()};
  }
};

void cumsum(const OperatorHandle&, const Usual& usual, Stack& stack) {
  if (!is_differentiated(stack[0].toTensor()) || !stack[2].isNone()) return usual(stack);
  stack = {BoundedCumsum::apply(stack[0].toTensor(), stack[1].toInt())};
}

/// `amax` and `amin` share the gradient among equal elements in the same way.
void extreme(const OperatorHandle& op, const Usual& usual, Stack& stack) {
  const Tensor self = stack[0].toTensor();
  if (!is_differentiated(self)) return usual(stack);
  stack = {op.schema().name() == "aten::max" ? self.amax() : self.amin()};
}

void spread(const OperatorHandle& op, const Usual& usual, Stack& stack) {
  const Tensor self = stack[0].toTensor();
  if (!is_differentiated(self) || !(stack[2].isNone() || stack[2].isScalar())) return usual(stack);
  const hlo::Ints dims = stack[1].isNone() ? hlo::Ints() : stack[1].toIntVector();
  const double correction = stack[2].isNone() ? 1 : stack[2].toScalar().toDouble();
  const bool keep = stack[3].toBool();
  const Tensor x = self.to(c10::promoteTypes(self.scalar_type(), at::kFloat));
  const Tensor deviations = x.sub(x.mean(dims, /*keepdim=*/true));
  c10::SymInt count = dims.empty() ? x.sym_numel() : 1;
  for (const int64_t dim : dims) count *= x.sym_size(dim);
  const Tensor degrees = x.new_full({}, count).sub(correction).clamp_min(0);
  // The norm's gradient is 0 where all elements are equal, as that of `std` is.
  const Tensor result = op.schema().name() == "aten::var"
                            ? deviations.square().sum(dims, keep).div(degrees)
                            : at::linalg_vector_norm(deviations, 2, dims, keep).div(degrees.sqrt());
  stack = {result.to(self.scalar_type())};
}

}  // namespace

std::vector<Rule> gradient_rules() {
  return {{"cumsum", cumsum}, {"max min", extreme}, {"var.correction std.correction", spread}};
}

}  // namespace lazuli::device::bounded
