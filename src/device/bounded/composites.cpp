// Ops that PyTorch composes from others, but asks for integers on the way.
#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/where.h>

#include <map>
#include <sstream>

#include "device/bounded/rules.h"
#include "device/compat/symbolic_sizes.h"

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
  if (!query.is_floating_point()) throw hlo::NeedsFixedSize();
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
  require_broadcast(input, mask);
  const auto sizes = compat::broadcast_sizes(input.sym_sizes(), mask.sym_sizes());
  return input.new_zeros_symint(sizes).masked_scatter(mask, grad);
}

void broadcast_tensors(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const std::vector<Tensor> tensors = stack[0].toTensorVector();
  for (const Tensor& open : tensors) {
    if (!is_symbolic(open)) continue;
    for (const Tensor& other : tensors) require_broadcast(open, other);
  }
  if (compat::broadcasts_symbols) return usual(stack);
  stack = {compat::broadcast_tensors(tensors)};
}

void cosine_similarity(const OperatorHandle&, const Usual& usual, Stack& stack) {
  require_broadcast(stack[0].toTensor(), stack[1].toTensor());
  usual(stack);
}

void matmul(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor a = stack[0].toTensor();
  const Tensor b = stack[1].toTensor();
  require_broadcast(a, b, /*spared=*/2);
  const auto [low, high] = std::minmax({a.dim(), b.dim()});
  if (compat::broadcasts_symbols || low == 0 || high <= 2) return usual(stack);
  stack = {compat::matmul(a, b)};
}

void take_along_dim(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor& self = stack[0].toTensor();
  const Tensor& indices = stack[1].toTensor();
  if (!stack[2].isNone() && self.dim() == indices.dim()) {
    const int64_t along = at::maybe_wrap_dim(stack[2].toInt(), self.dim());
    for (int64_t axis = 0; axis < self.dim(); ++axis) {
      if (axis != along) require_broadcast(self.sym_size(axis), indices.sym_size(axis));
    }
  }
  usual(stack);
}

void repeat_interleave(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor& self = stack[0].toTensor();
  const Tensor& repeats = stack[1].toTensor();
  if (repeats.dim() == 1) {
    require_broadcast(repeats.sym_size(0),
                      stack[2].isNone() ? self.sym_numel() : self.sym_size(stack[2].toInt()));
  }
  usual(stack);
}

/// One for each axis: its letter or, under an ellipsis, a negative count from the end of that.
std::vector<int64_t> einsum_labels(std::string term, int64_t rank) {
  std::erase(term, ' ');
  const size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos) term.erase(ellipsis, 3);
  std::vector<int64_t> labels(term.begin(), term.end());
  for (int64_t label = -1; ellipsis != std::string::npos && std::ssize(labels) < rank; --label)
    labels.insert(labels.begin() + static_cast<int64_t>(ellipsis), label);
  if (std::ssize(labels) != rank) throw hlo::NeedsFixedSize();
  return labels;
}

void einsum(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const std::string& equation = stack[0].toStringRef();
  std::istringstream terms(equation.substr(0, equation.find("->")));
  std::map<int64_t, std::vector<c10::SymInt>> sizes_by_label;
  for (const Tensor& operand : stack[1].toTensorVector()) {
    std::string term;
    std::getline(terms, term, ',');
    const std::vector<int64_t> labels = einsum_labels(term, operand.dim());
    for (int64_t axis = 0; axis < operand.dim(); ++axis) {
      std::vector<c10::SymInt>& met = sizes_by_label[labels[axis]];
      for (const c10::SymInt& size : met) require_broadcast(size, operand.sym_size(axis));
      met.push_back(operand.sym_size(axis));
    }
  }
  usual(stack);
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

/// These write to a copy with the same strides, unless PyTorch sees that the input is expanded.
/// With SymInts it does not look.
void view_scatter(const OperatorHandle&, const Usual& usual, Stack& stack) {
  const Tensor self = stack[0].toTensor();
  const auto is_expanded = [&](int64_t axis) {
    return dim_of(self.sym_stride(axis)) == 0 && self.sym_size(axis) > 1;
  };
  if (std::ranges::any_of(hlo::range(self.dim()), is_expanded)) stack[0] = self.clone();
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
      {"broadcast_tensors", broadcast_tensors},
      {"cosine_similarity", cosine_similarity},
      {"matmul", matmul},
      {"take_along_dim", take_along_dim},
      {"repeat_interleave.self_Tensor", repeat_interleave},
      {"einsum", einsum},
      {"cross_entropy_loss", cross_entropy},
      {"nll_loss_nd", nll_loss},
      {"_batch_norm_impl_index", batch_norm},
      {"select_scatter slice_scatter diagonal_scatter as_strided_scatter", view_scatter},
      {"one_hot", one_hot},
      {"dropout", dropout},
  };
}

}  // namespace lazuli::device::bounded
