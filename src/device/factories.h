#pragma once

#include <ATen/core/Tensor.h>

namespace lazuli::device {

/// The strides of a new tensor, contiguous by default.
std::vector<int64_t> format_strides(c10::IntArrayRef sizes,
                                    std::optional<c10::MemoryFormat> format);

/// As on the CPU. ATen's own loses the order of a view's dimensions where `xla` is involved.
at::Tensor empty_like(const at::Tensor& self, std::optional<c10::ScalarType> dtype,
                      std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                      std::optional<bool> pin_memory, std::optional<c10::MemoryFormat> format);

}  // namespace lazuli::device
