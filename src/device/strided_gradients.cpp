// After a write, autograd derives a view from its base anew. On the CPU it uses the view's strides;
// for `xla` it replays the chain of view ops. The two agree unless `as_strided` has reached beyond
// the view that it was called on, so we cut the chain there.
#include <ATen/core/Tensor.h>
#include <ATen/ops/as_strided_ops.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/library.h>

namespace lazuli::device {
namespace {

class StridedView final : public torch::autograd::ViewFunc {
 public:
  StridedView(const at::Tensor& view, const at::Tensor& base)
      : sizes_(view.sym_sizes().vec()),
        strides_(view.sym_strides().vec()),
        offset_(view.sym_storage_offset() - base.sym_storage_offset()) {}

  at::Tensor operator()(const at::Tensor& base) const override {
    return base.as_strided_symint(sizes_, strides_, base.sym_storage_offset() + offset_);
  }

  std::unique_ptr<ViewFunc> clone_and_set(std::optional<std::vector<c10::SymInt>>,
                                          std::optional<std::vector<at::Tensor>>) const override {
    return std::make_unique<StridedView>(*this);
  }

 private:
  std::vector<c10::SymInt> sizes_, strides_;
  c10::SymInt offset_;
};

at::Tensor as_strided(c10::DispatchKeySet keys, const at::Tensor& self, c10::SymIntArrayRef sizes,
                      c10::SymIntArrayRef strides, std::optional<c10::SymInt> offset) {
  // PyTorch's own autograd kernel, which this one hides, also stands under this other key.
  keys = (keys & c10::after_autograd_keyset).add(c10::DispatchKey::AutogradOther);
  at::Tensor view = at::_ops::as_strided::redispatch(keys, self, sizes, strides, std::move(offset));
  const auto* meta = torch::autograd::impl::get_view_autograd_meta(view);
  if (meta == nullptr || !meta->has_bw_view() || view.unsafeGetTensorImpl()->is_python_dispatch())
    return view;
  auto& origin = const_cast<torch::autograd::ViewInfo&>(meta->get_backward_view());
  const at::Tensor& base = origin.base_;
  if (origin.has_view_fn() && base.dtype() == view.dtype() && base.is_conj() == view.is_conj() &&
      base.is_neg() == view.is_neg()) {
    origin.view_fn_ = std::make_unique<StridedView>(view, base);
  }
  return view;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradXLA, m) { m.impl("as_strided", as_strided); }

}  // namespace lazuli::device
