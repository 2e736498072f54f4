#include "device/compat/symbolic_sizes.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_unsafe_view.h>

#include <numeric>

namespace lazuli::device::compat {
namespace {

using at::Tensor;

c10::SymIntArrayRef leading(const Tensor& x, int64_t spared) {
  return x.sym_sizes().slice(0, x.dim() - spared);
}

c10::SymInt count_of(c10::SymIntArrayRef sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), c10::SymInt(1), std::multiplies());
}

c10::SymDimVector followed_by(c10::SymIntArrayRef first, c10::SymIntArrayRef second) {
  c10::SymDimVector both(first);
  both.append(second.begin(), second.end());
  return both;
}

}  // namespace

c10::SymDimVector broadcast_sizes(c10::SymIntArrayRef a, c10::SymIntArrayRef b) {
  if (broadcasts_symbols) return at::infer_size_symdimvector(a, b);
  if (a.size() < b.size()) std::swap(a, b);
  c10::SymDimVector sizes(a);
  for (size_t i = 0; i < b.size(); ++i) {
    c10::SymInt& size = sizes[a.size() - b.size() + i];
    if (size.maybe_as_int() == 1) size = b[i];  // any other mismatch is raised by `expand`
  }
  return sizes;
}

std::vector<Tensor> broadcast_tensors(std::vector<Tensor> tensors) {
  c10::SymDimVector sizes;
  for (const Tensor& tensor : tensors) sizes = broadcast_sizes(sizes, tensor.sym_sizes());
  for (Tensor& tensor : tensors) tensor = tensor.expand_symint(sizes);
  return tensors;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.dim() == 1) return matmul(a.unsqueeze(0), b).squeeze(b.dim() == 1 ? -1 : -2);
  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (b.dim() == 2) {
    const Tensor rows = a.reshape_symint({count_of(leading(a, 1)), a.sym_size(-1)});
    return at::_unsafe_view_symint(rows.mm(b), followed_by(leading(a, 1), b.sym_size(1)));
  }
  const c10::SymDimVector batch = broadcast_sizes(leading(a, 2), leading(b, 2));
  const auto matrices = [&](const Tensor& x) {
    const c10::SymIntArrayRef sides = x.sym_sizes().slice(x.dim() - 2);
    return x.expand_symint(followed_by(batch, sides))
        .reshape_symint(followed_by(count_of(batch), sides));
  };
  return at::_unsafe_view_symint(matrices(a).bmm(matrices(b)),
                                 followed_by(batch, {a.sym_size(-2), b.sym_size(-1)}));
}

}  // namespace lazuli::device::compat
