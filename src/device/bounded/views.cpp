// Views with open sizes. PyTorch's kernels for these would make a plain TensorImpl or read
// `sizes()`; those for the other views end in one of these.
#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>
#include <ATen/WrapDimUtils.h>

#include "device/autograd/strided_gradients.h"
#include "device/bounded/rules.h"

namespace lazuli::device::bounded {
namespace {

using at::Tensor;
using c10::SymInt;
using c10::SymIntArrayRef;

void require_open(bool is_possible) {
  if (!is_possible) throw hlo::NeedsFixedSize();
}

OpenView given_view(const Tensor& self, SymIntArrayRef sizes, SymIntArrayRef strides,
                    const std::optional<SymInt>& offset) {
  OpenView view{shape_of(sizes), shape_of(strides),
                dim_of(offset.value_or(self.sym_storage_offset()))};
  require_open(sizes.size() == strides.size() && view.offset.least() >= 0);
  for (const Dim& each : hlo::joined(view.sizes, view.strides)) require_open(each.least() >= 0);
  return view;
}

Tensor as_strided(const Tensor& self, SymIntArrayRef sizes, SymIntArrayRef strides,
                  std::optional<SymInt> offset) {
  return strided(self, given_view(self, sizes, strides, offset));
}

const Tensor& restride(const Tensor& self, SymIntArrayRef sizes, SymIntArrayRef strides,
                       std::optional<SymInt> offset) {
  const OpenView view = given_view(self, sizes, strides, offset);
  require_open(is_symbolic(self) && is_open(view));
  self.unsafeGetTensorImpl()->set_sizes_and_strides(symbolic(view.sizes), symbolic(view.strides),
                                                    symbolic(view.offset));
  derive_by_strides(self);
  return self;
}

Tensor alias(const Tensor& self) { return strided(self, view_of(self)); }

Tensor reshape_alias(const Tensor& self, SymIntArrayRef sizes, SymIntArrayRef strides) {
  return as_strided(self, sizes, strides, std::nullopt);
}

/// PyTorch would cut to see that the sizes beside a -1 are not 0.
c10::SymDimVector inferred(const Tensor& self, SymIntArrayRef shape) {
  Shape sizes = shape_of(shape);
  if (std::ranges::count(sizes, Dim(-1)) == 1) {
    const Dim others = 0 - product(sizes);
    const std::optional<Dim> missing = exact_quotient(dim_of(self.sym_numel()), others);
    if (!missing) throw hlo::NeedsFixedSize();
    require_open(symbolic(others).sym_ne(0).expect_true(__FILE__, __LINE__));
    std::ranges::replace(sizes, Dim(-1), *missing);
  }
  return at::infer_size_dv(symbolic(sizes), self.sym_numel());
}

void reshape(const c10::OperatorHandle&, const Usual& usual, torch::jit::Stack& stack) {
  stack[1] = SymIntArrayRef(inferred(stack[0].toTensor(), stack[1].toSymIntVector()));
  usual(stack);
}

Tensor view(const Tensor& self, SymIntArrayRef shape) {
  const c10::SymDimVector sizes = inferred(self, shape);
  require_equal(product(shape_of(sizes)), dim_of(self.sym_numel()));
  if (self.is_contiguous()) {
    const Shape strides = lower::dense_open_strides(shape_of(sizes), hlo::range(std::ssize(sizes)));
    return reshape_alias(self, sizes, symbolic(strides));
  }
  const auto strides = at::detail::computeStride(self.sym_sizes(), self.sym_strides(), sizes);
  if (!strides) throw hlo::NeedsFixedSize();
  return reshape_alias(self, sizes, *strides);
}

Tensor expand(const Tensor& self, SymIntArrayRef shape, bool /*implicit*/) {
  const OpenView old = view_of(self);
  const int64_t added = std::ssize(shape) - self.dim();
  require_open(added >= 0);
  std::vector<SymInt> sizes = shape.vec();
  Shape strides(shape.size(), 0);
  for (int64_t axis = 0; axis < self.dim(); ++axis) {
    SymInt& size = sizes[added + axis];
    if (dim_of(size) == -1) size = self.sym_size(axis);
    if (old.sizes[axis] == 1 && dim_of(size) != 1) continue;
    require_equal(old.sizes[axis], dim_of(size));
    strides[added + axis] = old.strides[axis];
  }
  return reshape_alias(self, sizes, symbolic(strides));
}

Tensor permute(const Tensor& self, c10::IntArrayRef dims) {
  hlo::Ints axes = dims.vec();
  at::maybe_wrap_dims(axes, self.dim());
  require_open(std::ranges::is_permutation(axes, hlo::range(self.dim())));
  const OpenView old = view_of(self);
  return strided(self, {hlo::pick(old.sizes, axes), hlo::pick(old.strides, axes), old.offset});
}

Tensor part(const Tensor& self, int64_t axis, const Dim& start, const Dim& length,
            int64_t step = 1) {
  OpenView view = view_of(self);
  view.offset = view.offset + start * view.strides[axis];
  view.sizes[axis] = length;
  view.strides[axis] = view.strides[axis] * step;
  return strided(self, view);
}

int64_t axis_of(const Tensor& self, int64_t dim) {
  require_open(self.dim() > 0);
  return at::maybe_wrap_dim(dim, self.dim());
}

Tensor slice(const Tensor& self, int64_t dim, std::optional<SymInt> from, std::optional<SymInt> to,
             SymInt every) {
  const int64_t axis = axis_of(self, dim);
  const int64_t step = dim_of(every).fixed();
  require_open(step > 0);
  const Dim size = dim_of(self.sym_size(axis));
  const auto from_front = [&](const Dim& index, const Dim& limit) {
    if (index.least() >= 0) return smaller(index, limit);
    require_open(index.bound() < 0);
    return larger(size + larger(index, -size.bound()), 0);
  };
  // A start beyond the real size gives no elements, so it can stay a plain integer.
  const Dim first = from ? dim_of(*from) : 0;
  const Dim start = from_front(first, size.bound());
  const Dim end = to ? from_front(dim_of(*to), size) : size;
  const Dim span = first.bound() < 0 && end == size
                       ? smaller(0 - larger(first, -size.bound()), size)
                       : larger(end - start, 0);
  return part(self, axis, start, quotient(span + (step - 1), step), step);
}

Tensor slice_backward(const Tensor& grad, SymIntArrayRef sizes, int64_t dim, SymInt from, SymInt to,
                      SymInt step) {
  Tensor whole = grad.new_zeros_symint(sizes);
  whole.slice_symint(dim, std::move(from), std::move(to), std::move(step)).copy_(grad);
  return whole;
}

std::vector<Tensor> split_with_sizes(const Tensor& self, SymIntArrayRef lengths, int64_t dim) {
  const int64_t axis = axis_of(self, dim);
  Dim total = 0;
  for (const Dim& length : shape_of(lengths)) {
    require_open(length.least() >= 0);
    total = total + length;
  }
  require_equal(total, dim_of(self.sym_size(axis)));
  std::vector<Tensor> parts;
  Dim start = 0;
  for (const Dim& length : shape_of(lengths)) {
    parts.push_back(part(self, axis, start, length));
    start = start + length;
  }
  return parts;
}

std::vector<Tensor> split(const Tensor& self, SymInt each, int64_t dim) {
  const int64_t size = dim_of(self.sym_size(axis_of(self, dim))).fixed();
  const int64_t length = dim_of(each).fixed();
  require_open(size > 0 && length > 0);
  std::vector<SymInt> lengths(size / length, length);
  if (size % length != 0) lengths.emplace_back(size % length);
  return split_with_sizes(self, lengths, dim);
}

/// Without its axis, a size would linger in the strides, and `reshape` would copy needlessly.
void squeeze(const c10::OperatorHandle& op, const Usual& usual, torch::jit::Stack& stack) {
  const Tensor self = stack[0].toTensor();
  hlo::Ints dims = hlo::range(self.dim());
  if (stack.size() > 1)
    dims = stack[1].isInt() ? hlo::Ints{stack[1].toInt()} : stack[1].toIntVector();
  for (const int64_t dim : dims) {
    const Dim size = dim_of(self.sym_size(axis_of(self, dim)));
    if (size.is_open() && self.sym_size(dim) == 1) {
      op_without_rule(op.schema().name());
      settle(size);
    }
  }
  drop_settled(stack);
  usual(stack);
}

/// For the ops that would give open sizes to a plain TensorImpl, or plain ones to ours.
void settle_first(const c10::OperatorHandle&, const Usual&, torch::jit::Stack&) {
  throw hlo::NeedsFixedSize();
}

}  // namespace

std::vector<Rule> view_rules() {
  return {
      {"as_strided", as_strided},
      {"as_strided_", restride},
      {"alias", alias},
      {"_reshape_alias", reshape_alias},
      {"view _unsafe_view", view},
      {"reshape", reshape},
      {"expand", expand},
      {"permute", permute},
      {"squeeze squeeze.dim squeeze.dims", squeeze},
      {"slice.Tensor", slice},
      {"slice_backward", slice_backward},
      {"split.Tensor unsafe_split.Tensor", split},
      {"split_with_sizes unsafe_split_with_sizes", split_with_sizes},
      {"view.dtype view_as_real view_as_complex resize_ resize_as_ set_ set_.source_Storage "
       "set_.source_Storage_storage_offset set_.source_Tensor _has_compatible_shallow_copy_type",
       settle_first},
  };
}

}  // namespace lazuli::device::bounded
