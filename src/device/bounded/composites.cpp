// Ops that PyTorch composes from others, but asks for integers on the way.
#include <ATen/ExpandUtils.h>
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/where.h>

#include "device/bounded/rules.h"

namespace lazuli::device::bounded {
namespace {

using at::Tensor;
using c10::OperatorHandle;
using torch::jit::Stack;

/// The fused kernel cannot run on nothing, and asking whether there is anything would cut.
void attention(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor query = stack[0].toTensor();
  const Tensor key = stack[1].toTensor();
  const Tensor value = stack[2].toTensor();
  auto mask = stack[3].toOptional<Tensor>();
  const bool may_be_empty = dim_of(query.sym_numel() * key.sym_numel()).least() == 0;
  if (!may_be_empty || query.dim() < 2 || key.dim() < 2 || value.dim() < 2 ||
      query.dtype() != key.dtype() || query.dtype() != value.dtype()) {
    return usual(stack);
  }
  if (mask && mask->defined() && mask->scalar_type() == at::kBool) {
    mask = at::where(*mask, 0.0, query.new_full({}, -std::numeric_limits<double>::infinity()));
  }
  stack = {std::get<0>(at::_scaled_dot_product_attention_math(
      query, key, value, mask, stack[4].toDouble(), stack[5].toBool(), std::nullopt,
      stack[6].toOptional<double>(), stack[7].toBool()))};
}

/// PyTorch's own asks whether the input is empty.
Tensor dropout(const Tensor& input, double p, bool train) {
  if (!(p >= 0 && p <= 1)) throw hlo::NeedsFixedSize();
  if (p == 0 || !train) return input;
  if (p == 1) return input.mul(0);
  return input.mul(
      at::empty_like(input, at::MemoryFormat::Contiguous).bernoulli_(1 - p).div_(1 - p));
}

Tensor masked_select_backward(const Tensor& grad, const Tensor& input, const Tensor& mask) {
  const auto sizes = at::infer_size_symdimvector(input.sym_sizes(), mask.sym_sizes());
  return input.new_zeros_symint(sizes).masked_scatter(mask, grad);
}

/// PyTorch compares the shapes to tell probabilities from class indices.
void cross_entropy(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor& scores = stack[0].toTensor();
  const Tensor& target = stack[1].toTensor();
  if (target.is_floating_point() && target.dim() == scores.dim()) {
    for (int64_t axis = 0; axis < scores.dim(); ++axis) {
      require_equal(dim_of(scores.sym_size(axis)), dim_of(target.sym_size(axis)));
    }
  }
  usual(stack);
}

/// Above two dimensions, PyTorch asks whether the input is empty.
void nll_loss(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor scores = stack[0].toTensor();
  const Tensor target = stack[1].toTensor();
  if (scores.dim() <= 2 || target.dim() != scores.dim() - 1) return usual(stack);
  const Tensor samples = scores.movedim(1, -1);
  for (int64_t axis = 0; axis < target.dim(); ++axis) {
    require_equal(dim_of(samples.sym_size(axis)), dim_of(target.sym_size(axis)));
  }
  stack[0] = samples.flatten(0, -2);
  stack[1] = target.flatten();
  usual(stack);
  if (stack[0].toTensor().dim() > 0) stack[0] = stack[0].toTensor().view_symint(target.sym_sizes());
}

/// PyTorch reads the second size unchecked, and a SymInt that is not there is a wild pointer.
void batch_norm(const OperatorHandle&, const Usual& usual, Stack& stack) {
  if (stack[0].toTensor().dim() < 2) throw hlo::NeedsFixedSize();
  usual(stack);
}

Tensor one_hot(const Tensor& self, int64_t classes) {
  if (classes < 1 || self.scalar_type() != at::kLong) throw hlo::NeedsFixedSize();
  std::vector<c10::SymInt> sizes = self.sym_sizes().vec();
  sizes.emplace_back(classes);
  return self.new_zeros_symint(sizes).scatter_(-1, self.unsqueeze(-1), 1);
}

}  // namespace

std::vector<Rule> composite_rules() {
  return {
      {"scaled_dot_product_attention", attention},
      {"masked_select_backward", masked_select_backward},
      {"cross_entropy_loss", cross_entropy},
      {"nll_loss_nd", nll_loss},
      {"_batch_norm_impl_index", batch_norm},
      {"one_hot", one_hot},
      {"dropout", dropout},
  };
}

}  // namespace lazuli::device::bounded
