#include "device/autograd/strided_gradients.h"

#include <ATen/ops/_reshape_alias_ops.h>
#include <ATen/ops/alias_ops.h>
#include <ATen/ops/as_strided_ops.h>
#include <ATen/ops/diagonal_ops.h>
#include <ATen/ops/expand_ops.h>
#include <ATen/ops/permute_ops.h>
#include <ATen/ops/select_ops.h>
#include <ATen/ops/slice_ops.h>
#include <ATen/ops/split_ops.h>
#include <ATen/ops/split_with_sizes_ops.h>
#include <ATen/ops/squeeze_ops.h>
#include <ATen/ops/t_ops.h>
#include <ATen/ops/transpose_ops.h>
#include <ATen/ops/unbind_ops.h>
#include <ATen/ops/unfold_ops.h>
#include <ATen/ops/unsqueeze_ops.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/view_ops.h>
#include <torch/csrc/autograd/variable.h>
#include <torch/library.h>

#include <algorithm>

namespace lazuli::device {
namespace {

using torch::autograd::ViewFunc;
using torch::autograd::ViewInfo;

class StridedView final : public ViewFunc {
 public:
  StridedView(const at::Tensor& view, const at::Tensor& base)
      : sizes_(view.sym_sizes().vec()),
        strides_(view.sym_strides().vec()),
        offset_(view.sym_storage_offset()),
        splits_(base.is_complex() && !view.is_complex()),
        joins_(view.is_complex() && !base.is_complex()),
        conjugates_(view.is_conj() != base.is_conj()),
        negates_(view.is_neg() != base.is_neg()) {
    if (joins_) {
      for (c10::SymInt& stride : strides_) stride *= 2;
      sizes_.emplace_back(2);
      strides_.emplace_back(1);
      offset_ *= 2;
    }
    offset_ = offset_ - base.sym_storage_offset() * (splits_ ? 2 : 1);
  }

  at::Tensor operator()(const at::Tensor& base) const override {
    // `mask.lt_(weight)` gives even a bool tensor a history, which autograd's ops would refuse.
    // No gradient flows through it, so the base's own will do for the view.
    if (base.requires_grad() && !base.is_floating_point() && !base.is_complex()) return base;
    at::Tensor x = splits_ ? at::view_as_real(base) : base;
    x = x.as_strided_symint(sizes_, strides_, x.sym_storage_offset() + offset_);
    if (joins_) x = at::view_as_complex(x);
    if (conjugates_) x = x._conj();
    return negates_ ? x._neg_view() : x;
  }

  std::unique_ptr<ViewFunc> clone_and_set(std::optional<std::vector<c10::SymInt>>,
                                          std::optional<std::vector<at::Tensor>>) const override {
    return std::make_unique<StridedView>(*this);
  }

 private:
  std::vector<c10::SymInt> sizes_, strides_;
  c10::SymInt offset_;
  bool splits_, joins_;  // complex numbers
  bool conjugates_, negates_;
};

/// Reaches the view by way of its parent, so that no gradient flows to elements outside of that.
class NestedView final : public ViewFunc {
 public:
  NestedView(const at::Tensor& view, const at::Tensor& parent, std::unique_ptr<ViewFunc> to_parent)
      : to_parent_(std::move(to_parent)),
        from_parent_(std::make_shared<StridedView>(view, parent)) {}

  at::Tensor operator()(const at::Tensor& base) const override {
    return (*from_parent_)((*to_parent_)(base));
  }

  std::unique_ptr<ViewFunc> clone_and_set(std::optional<std::vector<c10::SymInt>>,
                                          std::optional<std::vector<at::Tensor>>) const override {
    return std::make_unique<NestedView>(*this);
  }

 private:
  std::shared_ptr<const ViewFunc> to_parent_, from_parent_;
};

bool surely_equal(c10::SymIntArrayRef first, c10::SymIntArrayRef second) {
  return std::ranges::equal(first, second, [](const c10::SymInt& a, const c10::SymInt& b) {
    return TORCH_STATICALLY_KNOWN_TRUE(a.sym_eq(b));
  });
}

/// The view ops keep a size bounded in their gradients, which `as_strided` does not. So they are
/// replayed for as long as the base is laid out as it was.
class BoundedView final : public ViewFunc {
 public:
  BoundedView(const at::Tensor& view, const at::Tensor& base, std::unique_ptr<ViewFunc> ops)
      : base_sizes_(base.sym_sizes().vec()),
        base_strides_(base.sym_strides().vec()),
        ops_(std::move(ops)),
        strided_(std::make_shared<StridedView>(view, base)) {}

  at::Tensor operator()(const at::Tensor& base) const override {
    const bool is_unchanged = surely_equal(base.sym_sizes(), base_sizes_) &&
                              surely_equal(base.sym_strides(), base_strides_);
    return (is_unchanged ? *ops_ : *strided_)(base);
  }

  std::unique_ptr<ViewFunc> clone_and_set(std::optional<std::vector<c10::SymInt>>,
                                          std::optional<std::vector<at::Tensor>>) const override {
    return std::make_unique<BoundedView>(*this);
  }

 private:
  std::vector<c10::SymInt> base_sizes_, base_strides_;
  std::shared_ptr<const ViewFunc> ops_, strided_;
};

bool has_symbols(const at::Tensor& view) {
  return view.unsafeGetTensorImpl()->has_symbolic_sizes_strides() ||
         (view.is_view() && view._base().unsafeGetTensorImpl()->has_symbolic_sizes_strides());
}

/// Unlike `is_alias_of`, this accepts the wrappers of `torch.func`, which have no storage.
bool share_storage(const at::Tensor& a, const at::Tensor& b) {
  const c10::Storage& one = a.unsafeGetTensorImpl()->unsafe_storage();
  const c10::Storage& other = b.unsafeGetTensorImpl()->unsafe_storage();
  return one && other ? one.is_alias_of(other) : !one && !other && a.layout() == b.layout();
}

bool only_strides_differ(const at::Tensor& a, const at::Tensor& b) {
  return a.dtype() == b.dtype() && a.is_conj() == b.is_conj() && a.is_neg() == b.is_neg();
}

/// Null unless autograd replays ops for `view`, and strides could take their place.
ViewInfo* replaceable_origin(const at::Tensor& view) {
  const auto* meta = torch::autograd::impl::get_view_autograd_meta(view);
  if (meta == nullptr || !meta->has_bw_view() || view.unsafeGetTensorImpl()->is_python_dispatch())
    return nullptr;
  auto& origin = const_cast<ViewInfo&>(meta->get_backward_view());
  const at::Tensor& base = origin.base_;
  if (!origin.has_view_fn() || view.layout() != c10::kStrided || !share_storage(view, base))
    return nullptr;
  const bool is_plain = !base.is_conj() && !base.is_neg() &&
                        toRealValueType(base.scalar_type()) == toRealValueType(view.scalar_type());
  return only_strides_differ(view, base) || is_plain ? &origin : nullptr;
}

void derive_by_ops_or_strides(const at::Tensor& view) {
  if (ViewInfo* origin = replaceable_origin(view))
    origin->view_fn_ =
        std::make_unique<BoundedView>(view, origin->base_, std::move(origin->view_fn_));
}

/// From the first step that reinterprets the base, such as `z.imag`, the CPU replays each step.
/// That shows where `as_strided` reaches outside of its parent.
void derive_from_parent(const at::Tensor& view, const at::Tensor& parent) {
  ViewInfo* origin = replaceable_origin(view);
  if (origin == nullptr) return;
  const ViewInfo* above = has_symbols(parent) ? nullptr : replaceable_origin(parent);
  if (above == nullptr || (dynamic_cast<const StridedView*>(&above->view_fn()) != nullptr &&
                           only_strides_differ(parent, origin->base_))) {
    origin->view_fn_ = std::make_unique<StridedView>(view, origin->base_);
  } else {
    origin->view_fn_ = std::make_unique<NestedView>(view, parent, above->view_fn().clone_and_set());
  }
}

template <class Op, class Schema = typename Op::schema>
struct ViewOp;

template <class Op, class Result, class... Arguments>
struct ViewOp<Op, Result(const at::Tensor&, Arguments...)> {
  static Result run(c10::DispatchKeySet keys, const at::Tensor& self, Arguments... arguments) {
    // PyTorch's own autograd kernel, which this one hides, also stands under this other key.
    keys = (keys & c10::after_autograd_keyset).add(c10::DispatchKey::AutogradOther);
    Result result = Op::redispatch(keys, self, std::forward<Arguments>(arguments)...);
    if (!c10::GradMode::is_enabled()) return result;
    for (const at::Tensor& view : at::TensorList(result)) {
      if (std::is_same_v<Op, at::_ops::as_strided> || !has_symbols(view)) {
        derive_from_parent(view, self);
      } else {
        derive_by_ops_or_strides(view);
      }
    }
    return result;
  }

  static void add_to(torch::Library& library) {
    library.impl(c10::toString(c10::OperatorName(Op::name, Op::overload_name)).c_str(),
                 TORCH_FN(run));
  }
};

template <class... Ops>
void add_views(torch::Library& library) {
  (ViewOp<Ops>::add_to(library), ...);
}

}  // namespace

void derive_by_strides(const at::Tensor& view) {
  if (ViewInfo* origin = replaceable_origin(view))
    origin->view_fn_ = std::make_unique<StridedView>(view, origin->base_);
}

TORCH_LIBRARY_IMPL(aten, AutogradXLA, library) {
  namespace ops = at::_ops;
  add_views<ops::alias, ops::as_strided, ops::diagonal, ops::expand, ops::permute,
            ops::_reshape_alias, ops::select_int, ops::slice_Tensor, ops::split_Tensor,
            ops::split_with_sizes, ops::squeeze, ops::squeeze_dim, ops::squeeze_dims, ops::t,
            ops::transpose_int, ops::unbind_int, ops::unfold, ops::unsqueeze, ops::view>(library);
}

}  // namespace lazuli::device
