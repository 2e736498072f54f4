// Storages and tensors on the device. They are PyTorch's plain classes; all our state is in the
// Slot that a storage's DataPtr holds as its context.
#pragma once

#include <ATen/core/Tensor.h>

#include "trace/cell.h"

namespace lazuli::device {

/// The calling thread's default device.
c10::DeviceIndex& current_index();
/// `xla` without an index, or no device at all, is the default device.
c10::DeviceIndex index_of(std::optional<c10::Device> device);

trace::Slot& slot_of(const c10::Storage& storage);

/// Its address is distinct from all others and stays the same, but no memory lies there.
c10::DataPtr make_data(trace::CellPtr cell, c10::DeviceIndex index);
c10::DataPtr make_blank_data(trace::LayoutPtr layout, c10::DeviceIndex index);
/// A tensor that shows all of the data as its cell is laid out.
at::Tensor make_tensor(c10::DataPtr data);

/// Whether the tensor shows each element of its storage once, and as it is stored.
bool covers_storage(const at::Tensor& tensor);

}  // namespace lazuli::device
