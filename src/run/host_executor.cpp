#include "run/executor.h"
#include "trace/kernel.h"

namespace lazuli::run {
namespace {

class HostExecutor final : public Executor {
  bool interprets() const override { return true; }

  void receive(trace::Cell&, int) const override {}

  c10::Storage read(trace::Cell& cell) const override {
    cell.host = trace::borrow_host(cell.buffer->address(), cell.layout->bytes, cell.buffer);
    cell.one_memory = true;
    return cell.host;
  }

  pjrt::BufferPtr make_buffer(trace::Cell& cell, int device) const override {
    const Backend& backend = Backend::get();
    const hlo::Type type = cell.layout->stored_type();
    const hlo::Ints sizes = hlo::bounds(type.shape);
    const pjrt::HostArray array{cell.host.mutable_data(), type.dtype, sizes};
    if (cell.layout->bytes == 0) return backend.client().upload(backend.device(device), array);
    return backend.client().adopt(backend.device(device), array,
                                  std::make_shared<c10::Storage>(cell.host));
  }

  int64_t bytes_of(const trace::Cell& cell) const override { return cell.layout->bytes; }
};

}  // namespace

const Executor& host_executor() {
  static const Executor& executor = *new HostExecutor;
  return executor;
}

}  // namespace lazuli::run
