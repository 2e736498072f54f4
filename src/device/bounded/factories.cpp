// New tensors with open sizes.
#include "device/factories.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>

#include "device/bounded/bounded.h"
#include "device/bounded/rules.h"
#include "trace/open_sizes.h"

namespace lazuli::device::bounded {
namespace {

using at::Tensor;
using c10::OperatorHandle;
using c10::SymIntArrayRef;
using torch::jit::Stack;
using Dtype = std::optional<c10::ScalarType>;
using Layout = std::optional<c10::Layout>;
using Device = std::optional<c10::Device>;
using Flag = std::optional<bool>;
using Format = std::optional<c10::MemoryFormat>;

c10::TensorOptions options_of(Dtype dtype, Layout layout, Device device, Flag pin_memory) {
  return c10::TensorOptions().dtype(dtype).layout(layout).device(device).pinned_memory(pin_memory);
}

hlo::Ints room_for(const Shape& sizes, int64_t element_bytes) {
  for (const Dim& size : sizes) {
    if (size.least() < 0) throw hlo::NeedsFixedSize();
  }
  trace::require_modest(sizes, element_bytes);
  return hlo::bounds(sizes);
}

/// `room` is dense, and has the bounds of `sizes`.
Tensor with_sizes(const Tensor& room, const Shape& sizes) {
  const hlo::Ints order = lower::memory_order(room.strides().vec());
  return strided(room, {sizes, lower::dense_open_strides(sizes, order), 0});
}

Tensor empty(SymIntArrayRef shape, Dtype dtype, Layout layout, Device device, Flag pin_memory,
             Format format) {
  const Shape sizes = shape_of(shape);
  const c10::TensorOptions options = options_of(dtype, layout, device, pin_memory);
  const auto width = static_cast<int64_t>(options.dtype().itemsize());
  return with_sizes(at::empty(room_for(sizes, width), options, format), sizes);
}

Tensor empty_strided(SymIntArrayRef shape, SymIntArrayRef strides, Dtype dtype, Layout layout,
                     Device device, Flag pin_memory) {
  const OpenView view{shape_of(shape), shape_of(strides), 0};
  if (shape.size() != strides.size() || !lies_in_order(view, memory_order(view))) {
    throw hlo::NeedsFixedSize();
  }
  const c10::TensorOptions options = options_of(dtype, layout, device, pin_memory);
  const hlo::Ints room = room_for(view.sizes, static_cast<int64_t>(options.dtype().itemsize()));
  return strided(at::empty_strided(room, lower::dense_strides(room, memory_order(view)), options),
                 view);
}

Tensor empty_like(const Tensor& self, Dtype dtype, Layout layout, Device device, Flag pin_memory,
                  Format format) {
  if (device && !(device->is_xla() && (!device->has_index() || device == self.device()))) {
    return device::empty_like(self, dtype, layout, device, pin_memory, format);
  }
  const Shape sizes = shape_of(self.sym_sizes());
  trace::require_modest(sizes, static_cast<int64_t>(self.itemsize()));
  return with_sizes(device::empty_like(at_bounds(self), dtype, layout, device, pin_memory, format),
                    sizes);
}

Tensor to_copy(const Tensor& self, Dtype dtype, Layout layout, Device device, Flag pin_memory,
               bool non_blocking, Format format) {
  if (layout && layout != self.layout()) throw hlo::NeedsFixedSize();
  return empty_like(self, dtype, layout, device, pin_memory, format).copy_(self, non_blocking);
}

c10::IValue& size_argument(const OperatorHandle& op, Stack& stack) {
  return stack[op.schema().argumentIndexWithName("size").value_or(0)];
}

/// For tensors that hold one number. The usual kernel makes a scalar of it, and decides its type.
void filled(const OperatorHandle& op, const Usual& usual, Stack& stack) {
  const std::vector<c10::SymInt> sizes =
      std::exchange(size_argument(op, stack), hlo::Ints()).toSymIntVector();
  usual(stack);
  const Tensor number = stack[0].toTensor();
  stack[0] = at::empty_symint(sizes, number.options()).copy_(number);
}

// A random number depends only on its key and its position, so the first of as many as the bound
// are the ones that the real size would have got.

int64_t most_draws(const Shape& sizes) { return hlo::product(room_for(sizes, sizeof(float))); }

void drawn(const OperatorHandle& op, const Usual& usual, Stack& stack) {
  const Shape sizes = shape_of(size_argument(op, stack).toSymIntVector());
  size_argument(op, stack) = hlo::Ints{most_draws(sizes)};
  usual(stack);
  stack[0] = contiguous_view(stack[0].toTensor(), sizes);
}

void drawn_in_place(const OperatorHandle&, const Usual& usual, Stack& stack) {
  if (!is_symbolic(stack[0].toTensor())) return usual(stack);
  const Tensor self = stack[0].toTensor();
  const Shape sizes = shape_of(self.sym_sizes());
  stack[0] = at::empty({most_draws(sizes)}, self.options());
  usual(stack);
  stack[0] = self.copy_(contiguous_view(stack[0].toTensor(), sizes));
}

Tensor arange_by(const at::Scalar& start, const at::Scalar& end, const at::Scalar& step,
                 Dtype dtype, Layout layout, Device device, Flag pin_memory) {
  for (const at::Scalar* number : {&start, &end, &step}) {
    if (!number->isIntegral(/*includeBool=*/false)) throw hlo::NeedsFixedSize();
  }
  const Dim first = dim_of(start.toSymInt());
  const Dim span = dim_of(end.toSymInt()) - first;
  const int64_t gap = dim_of(step.toSymInt()).fixed();
  if (gap <= 0 || span.least() < 0 || dtype == at::kBool) throw hlo::NeedsFixedSize();
  static const auto iota = c10::Dispatcher::singleton()
                               .findSchemaOrThrow("lazuli::iota", "")
                               .typed<Tensor(const Tensor&)>();
  Tensor numbers = iota.call(at::empty_symint({symbolic(quotient(span + (gap - 1), gap))},
                                              options_of(at::kLong, layout, device, pin_memory)));
  if (gap != 1) numbers = numbers.mul(gap);
  if (first != 0) numbers = numbers.add(start);
  return numbers.to(dtype.value_or(at::kLong));
}

Tensor arange_from(const at::Scalar& start, const at::Scalar& end, Dtype dtype, Layout layout,
                   Device device, Flag pin_memory) {
  return arange_by(start, end, 1, dtype, layout, device, pin_memory);
}

Tensor arange(const at::Scalar& end, Dtype dtype, Layout layout, Device device, Flag pin_memory) {
  return arange_by(0, end, 1, dtype, layout, device, pin_memory);
}

}  // namespace

std::vector<Rule> factory_rules() {
  return {
      {"empty.memory_format", empty},
      {"empty_strided", empty_strided},
      {"empty_like", empty_like},
      {"_to_copy", to_copy},
      {"ones full new_zeros new_ones new_full", filled},
      {"rand rand.generator randn randn.generator randint randint.generator randint.low "
       "randint.low_generator normal.float_float",
       drawn},
      {"uniform_ normal_ bernoulli_.float exponential_ cauchy_ geometric_ log_normal_ random_ "
       "random_.from random_.to",
       drawn_in_place},
      {"arange", arange},
      {"arange.start", arange_from},
      {"arange.start_step", arange_by},
  };
}

}  // namespace lazuli::device::bounded
