#include "device/bounded/tensor.h"

#include <ATen/ops/empty.h>

#include "device/bounded/bounded.h"
#include "trace/kernel.h"

namespace lazuli::device::bounded {
namespace {

hlo::Ints real_sizes(const Shape& shape) {
  hlo::Ints sizes;
  for (const Dim& size : shape) sizes.push_back(real_size(size));
  return sizes;
}

/// Where a plain TensorImpl refuses to give integers for its SymInts, this one cuts and answers.
class BoundedImpl final : public c10::TensorImpl {
 public:
  using TensorImpl::TensorImpl;

  OpenView view() const {
    return {shape_of(sym_sizes_default()), shape_of(sym_strides_default()),
            dim_of(sym_storage_offset_default())};
  }

  /// The SymInts stay allocated, as callers may still point to them.
  void make_plain() {
    const OpenView real = view();
    const bool may_change = allow_tensor_metadata_change();
    has_symbolic_sizes_strides_ = false;
    refresh_sizes_strides_policy();
    set_allow_tensor_metadata_change(true);
    set_sizes_and_strides(c10::IntArrayRef(hlo::fixed(real.sizes)), hlo::fixed(real.strides),
                          real.offset.fixed());
    set_allow_tensor_metadata_change(may_change);
  }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(const c10::VariableVersion& version,
                                                         bool may_change) const override {
    auto copy = c10::make_intrusive<BoundedImpl>(c10::Storage(storage()), key_set(), dtype());
    copy_tensor_metadata(this, copy.get(), version, may_change);
    return copy;
  }

  c10::intrusive_ptr<TensorImpl> shallow_copy_and_detach(c10::VariableVersion&& version,
                                                         bool may_change) const override {
    return shallow_copy_and_detach(version, may_change);
  }

 private:
  c10::IntArrayRef sizes_custom() const override { return real().sizes_arrayref(); }
  c10::IntArrayRef strides_custom() const override { return real().strides_arrayref(); }
  int64_t numel_custom() const override { return hlo::product(real_sizes(view().sizes)); }
  int64_t size_custom(int64_t dim) const override {
    return real_size(dim_of(sym_size_custom(dim)));
  }
  int64_t storage_offset_custom() const override { return real_size(view().offset); }

  // "Not unless proven" is a safe answer to these, and autograd asks whenever it adds gradients.
  c10::SymBool sym_is_contiguous_custom(c10::MemoryFormat format) const override {
    hlo::Ints order = hlo::range(dim());
    if (format == c10::MemoryFormat::ChannelsLast || format == c10::MemoryFormat::ChannelsLast3d) {
      if (dim() != (format == c10::MemoryFormat::ChannelsLast ? 4 : 5)) return false;
      std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    }
    return lies_in_order(view(), order);
  }

  c10::SymBool sym_is_non_overlapping_and_dense_custom() const override {
    const OpenView now = view();
    return lies_in_order(now, memory_order(now));
  }

  bool is_strides_like_custom(c10::MemoryFormat format) const override {
    const OpenView now = view();
    const hlo::Ints sizes = hlo::bounds(now.sizes);
    const hlo::Ints strides = hlo::bounds(now.strides);
    if (format == c10::MemoryFormat::ChannelsLast)
      return c10::is_channels_last_strides_2d(sizes, strides);
    return format == c10::MemoryFormat::ChannelsLast3d &&
           c10::is_channels_last_strides_3d(sizes, strides);
  }

  /// The integers go where a plain tensor has them, which a symbolic one leaves unused.
  const c10::impl::SizesAndStrides& real() const {
    const OpenView now = view();
    const hlo::Ints sizes = real_sizes(now.sizes);
    const hlo::Ints strides = real_sizes(now.strides);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): a cache
    auto& integers = const_cast<c10::impl::SizesAndStrides&>(sizes_and_strides_);
    integers.set_sizes(sizes);
    integers.set_strides(strides);
    return integers;
  }
};

struct WrappedSize final : c10::BackendMeta {
  explicit WrappedSize(const Dim& size) : size(size) {}
  Dim size;
};

template <class Impl>
at::Tensor sharing_storage(const at::Tensor& base) {
  return at::detail::make_tensor<Impl>(c10::TensorImpl::VIEW, c10::Storage(base.storage()),
                                       base.key_set(), base.dtype());
}

}  // namespace

OpenView view_of(const at::Tensor& tensor) {
  return {shape_of(tensor.sym_sizes()), shape_of(tensor.sym_strides()),
          dim_of(tensor.sym_storage_offset())};
}

bool is_open(const OpenView& view) {
  return hlo::is_open(view.sizes) || hlo::is_open(view.strides) || view.offset.is_open();
}

at::Tensor strided(const at::Tensor& base, const OpenView& view) {
  at::Tensor tensor =
      is_open(view) ? sharing_storage<BoundedImpl>(base) : sharing_storage<c10::TensorImpl>(base);
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(symbolic(view.sizes), symbolic(view.strides),
                                                      symbolic(view.offset));
  return tensor;
}

at::Tensor contiguous_view(const at::Tensor& base, const Shape& sizes) {
  return strided(base, {sizes, lower::dense_open_strides(sizes, hlo::range(std::ssize(sizes))), 0});
}

at::Tensor at_bounds(const at::Tensor& tensor) {
  if (!is_symbolic(tensor)) return tensor;
  const OpenView view = view_of(tensor);
  return strided(tensor,
                 {hlo::shape_of(hlo::bounds(view.sizes)), hlo::shape_of(hlo::bounds(view.strides)),
                  view.offset.is_open() ? 0 : view.offset});
}

void make_plain(const at::Tensor& tensor) {
  dynamic_cast<BoundedImpl&>(*tensor.unsafeGetTensorImpl()).make_plain();
}

void settle(const at::Tensor& tensor) {
  if (!is_symbolic(tensor)) return;
  const OpenView view = view_of(tensor);
  for (const Dim& size : hlo::joined(view.sizes, view.strides)) settle(size);
  settle(view.offset);
  make_plain(tensor);
}

void require_broadcast(const c10::SymInt& a, const c10::SymInt& b) {
  const Dim first = dim_of(a);
  const Dim second = dim_of(b);
  if ((first.is_open() || second.is_open()) && first != 1 && second != 1)
    require_equal(first, second);
}

void require_broadcast(const at::Tensor& a, const at::Tensor& b, int64_t spared) {
  for (int64_t back = spared + 1; back <= std::min(a.dim(), b.dim()); ++back)
    require_broadcast(a.sym_size(-back), b.sym_size(-back));
}

at::Tensor wrapped_size(const Dim& size) {
  c10::Device device = c10::kXLA;
  for_each_count(size, [&](const hlo::FactorPtr& count) {
    device = static_cast<const Count&>(*count).holder.device();
  });
  const trace::PlainDispatch plain;
  at::Tensor tensor = at::empty({}, at::device(device).dtype(at::kLong)).fill_(symbolic(size));
  tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  tensor.unsafeGetTensorImpl()->set_backend_meta(c10::make_intrusive<WrappedSize>(size));
  return tensor;
}

std::optional<Dim> size_wrapped_in(const at::Tensor& tensor) {
  if (!is_wrapped_size(tensor)) return std::nullopt;
  const auto* wrapped =
      dynamic_cast<const WrappedSize*>(tensor.unsafeGetTensorImpl()->get_backend_meta());
  return wrapped != nullptr ? std::optional(current(wrapped->size)) : std::nullopt;
}

}  // namespace lazuli::device::bounded
