#include "run/memory.h"

#include "run/backend.h"
#include "trace/kernel.h"

namespace lazuli::run {

c10::Storage on_host(trace::Cell& cell) {
  if (cell.host) return cell.host;
  const int64_t bytes = cell.layout->bytes;
  if (cell.state == trace::Cell::State::blank) return trace::zeros_on_host(bytes);
  if (!cell.buffer) bug("a value was read before it was computed");
  if (Backend::get().shares_host_memory) {
    cell.host = trace::borrow_host(cell.buffer->address(), bytes, cell.buffer);
    cell.one_memory = true;
    return cell.host;
  }
  c10::Storage copy = trace::allocate_host(bytes);
  cell.buffer->download(copy.mutable_data(), bytes);
  return copy;
}

const pjrt::Buffer& on_device(trace::Cell& cell, PJRT_Device* device) {
  if (cell.buffer) return *cell.buffer;
  const Backend& backend = Backend::get();
  const hlo::Type type = cell.layout->stored_type();
  const hlo::Ints sizes = hlo::bounds(type.shape);
  const pjrt::HostArray array{cell.host.mutable_data(), type.dtype, sizes};
  if (backend.shares_host_memory && cell.layout->bytes > 0) {
    cell.buffer = backend.client.adopt(device, array, std::make_shared<c10::Storage>(cell.host));
  } else {
    cell.buffer = backend.client.upload(device, array);
  }
  cell.host = {};  // `on_host` finds the way back
  return *cell.buffer;
}

}  // namespace lazuli::run
