#include "device/storage.h"

#include <atomic>

#include "run/runtime.h"

namespace lazuli::device {
namespace {

void delete_slot(void* slot) { delete static_cast<trace::Slot*>(slot); }

/// Beyond what processors map, and with room after each, as libraries compare address ranges.
void* fresh_address(int64_t bytes) {
  constexpr uintptr_t base = uintptr_t{1} << 62;
  static std::atomic<uintptr_t> used = 0;
  const uintptr_t start = used.fetch_add((bytes | 63) + 1, std::memory_order_relaxed);
  return reinterpret_cast<void*>(base | start % base);  // NOLINT(performance-no-int-to-ptr)
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    return make_blank_data(trace::flat_layout(c10::kByte, static_cast<int64_t>(bytes)),
                           current_index());
  }

  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false,
                                "The xla device has no memory that can be copied by address.");
  }
};

Allocator allocator;
const c10::AllocatorRegisterer<c10::kXLA> registered(&allocator);

}  // namespace

c10::DeviceIndex& current_index() {
  thread_local c10::DeviceIndex index = 0;
  return index;
}

c10::DeviceIndex index_of(std::optional<c10::Device> device) {
  return device && device->has_index() ? device->index() : current_index();
}

trace::Slot& slot_of(const c10::Storage& storage) {
  auto* slot = storage ? storage.data_ptr().cast_context<trace::Slot>(delete_slot) : nullptr;
  TORCH_CHECK(slot != nullptr, "This xla tensor has no storage that the device made.");
  return *slot;
}

c10::DataPtr make_data(trace::CellPtr cell, c10::DeviceIndex index) {
  void* address = fresh_address(cell->layout->bytes);
  return {address, new trace::Slot{std::move(cell)}, delete_slot, {c10::kXLA, index}};
}

c10::DataPtr make_blank_data(trace::LayoutPtr layout, c10::DeviceIndex index) {
  run::Runtime::of(index);  // starts the client, and refuses a device that is not there
  return make_data(
      c10::make_intrusive<trace::Cell>(std::move(layout), trace::Cell::State::blank, trace::tick()),
      index);
}

at::Tensor make_tensor(c10::DataPtr data) {
  const trace::Layout& layout = *static_cast<trace::Slot*>(data.get_context())->cell->layout;
  c10::Storage storage(c10::Storage::use_byte_size_t(), layout.bytes, std::move(data), &allocator,
                       true);
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::XLA),
      c10::scalarTypeToTypeMeta(layout.dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(c10::IntArrayRef(layout.sizes),
                                                      layout.strides);
  return tensor;
}

bool covers_storage(const at::Tensor& tensor) {
  return tensor.is_non_overlapping_and_dense() && tensor.nbytes() == tensor.storage().nbytes() &&
         tensor.storage_offset() == 0 && !tensor.is_conj() && !tensor.is_neg();
}

}  // namespace lazuli::device
