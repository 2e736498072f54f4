// New tensors that hold nothing yet.
#include "device/factories.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <torch/library.h>

#include "device/own_ops/sharding.h"
#include "device/storage.h"
#include "lower/tensor.h"

namespace lazuli::device {
namespace {

using Dtype = std::optional<c10::ScalarType>;
using Layout = std::optional<c10::Layout>;
using Device = std::optional<c10::Device>;
using Flag = std::optional<bool>;

at::Tensor empty_strided(c10::IntArrayRef sizes, c10::IntArrayRef strides, Dtype dtype, Layout,
                         Device device, Flag pin_memory) {
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  at::detail::check_size_nonnegative(sizes);
  const c10::ScalarType type = c10::dtype_or_default(dtype);
  TORCH_CHECK_NOT_IMPLEMENTED(!c10::isQIntType(type),
                              "The xla device does not support quantized tensors.");
  const size_t bytes = at::detail::computeStorageNbytes(sizes, strides, c10::elementSize(type));
  hlo::Ints own_sizes = sizes.vec();
  hlo::Ints own_strides = strides.vec();
  if (lower::is_dense(own_sizes, own_strides)) {
    auto layout =
        c10::make_intrusive<trace::Layout>(type, std::move(own_sizes), std::move(own_strides));
    return make_tensor(make_blank_data(std::move(layout), index_of(device)));
  }
  const auto count = static_cast<int64_t>(bytes / c10::elementSize(type));
  at::Tensor tensor =
      make_tensor(make_blank_data(trace::flat_layout(type, count), index_of(device)));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return tensor;
}

at::Tensor empty(c10::IntArrayRef sizes, Dtype dtype, Layout layout, Device device, Flag pin_memory,
                 std::optional<c10::MemoryFormat> format) {
  return empty_strided(sizes, format_strides(sizes, format), dtype, layout, device, pin_memory);
}

at::Tensor zero_tensor(c10::IntArrayRef sizes, Dtype dtype, Layout layout, Device device,
                       Flag pin_memory) {
  return empty(sizes, dtype, layout, device, pin_memory, std::nullopt).zero_();
}

at::Tensor new_empty_strided(const at::Tensor& self, c10::SymIntArrayRef sizes,
                             c10::SymIntArrayRef strides, Dtype dtype, Layout layout, Device device,
                             Flag pin_memory) {
  return at::empty_strided_symint(sizes, strides, dtype.value_or(self.scalar_type()), layout,
                                  device.value_or(self.device()), pin_memory);
}

}  // namespace

hlo::Ints format_strides(c10::IntArrayRef sizes, std::optional<c10::MemoryFormat> format) {
  at::detail::check_size_nonnegative(sizes);
  at::detail::computeStorageNbytesContiguous(sizes, 1);  // raises on overflow
  TORCH_CHECK(format != c10::MemoryFormat::Preserve, "unsupported memory format ", *format);
  if (format == c10::MemoryFormat::ChannelsLast) {
    TORCH_CHECK(sizes.size() == 4, "required rank 4 tensor to use channels_last format");
    return c10::get_channels_last_strides_2d(sizes);
  }
  if (format == c10::MemoryFormat::ChannelsLast3d) {
    TORCH_CHECK(sizes.size() == 5, "required rank 5 tensor to use channels_last_3d format");
    return c10::get_channels_last_strides_3d(sizes);
  }
  return lower::dense_strides(sizes.vec(), hlo::range(std::ssize(sizes)));
}

at::Tensor empty_like(const at::Tensor& self, Dtype dtype, Layout layout, Device device,
                      Flag pin_memory, std::optional<c10::MemoryFormat> format) {
  const c10::TensorOptions options = self.options().merge_in(
      c10::TensorOptions().dtype(dtype).layout(layout).device(device).pinned_memory(pin_memory));
  if (format && format != c10::MemoryFormat::Preserve)
    return at::empty(self.sizes(), options, format);
  if (self.is_non_overlapping_and_dense()) {
    at::Tensor result = at::empty_strided(self.sizes(), self.strides(), options);
    inherit_sharding(result, self);
    return result;
  }
  return at::empty_strided(self.sizes(), at::infer_dense_strides(self.sizes(), self.strides()),
                           options);
}

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("empty.memory_format", empty);
  m.impl("empty_strided", empty_strided);
  m.impl("empty_like", empty_like);
  m.impl("new_empty_strided", new_empty_strided);
  m.impl("_efficientzerotensor", zero_tensor);
}

}  // namespace lazuli::device
