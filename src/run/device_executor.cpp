#include "compile/narrowing.h"
#include "run/executor.h"
#include "run/foresight.h"
#include "run/shards.h"
#include "trace/kernel.h"

namespace lazuli::run {
namespace {

using compile::resting_type;

c10::Storage converted(const c10::Storage& source, int64_t count, DType from, DType to) {
  if (from == to) return source;
  const trace::PlainDispatch plain;
  c10::Storage result = trace::allocate_host(count * byte_size(to));
  trace::host_tensor(result, trace::torch_type(to), {count}, {1})
      .copy_(trace::host_tensor(source, trace::torch_type(from), {count}, {1}));
  return result;
}

const trace::Layout& array_of(const trace::Cell& cell) {
  return *(cell.room ? cell.room : cell.layout);
}

class DeviceExecutor final : public Executor {
  bool interprets() const override { return false; }

  void receive(trace::Cell& cell, int device) const override {
    if (!Backend::get().is_partitioned()) {
      keep_for_foresight(cell);
      on_device(cell, device);
    } else if (cell.layout->sharding) {  // the others may yet be marked
      on_all_devices(cell);
    }
  }

  c10::Storage read(trace::Cell& cell) const override {
    if (cell.shards) return assemble(cell);
    const c10::Storage copy = trace::allocate_host(bytes_of(cell));
    cell.buffer->download(copy.mutable_data(), copy.nbytes());
    const c10::Storage contents =
        converted(copy, hlo::product(cell.layout->sizes), resting_type(*cell.layout).dtype,
                  trace::carrier_type(cell.layout->dtype));
    contents.set_nbytes(cell.layout->bytes);
    return contents;
  }

  pjrt::BufferPtr make_buffer(trace::Cell& cell, int device) const override {
    const Backend& backend = Backend::get();
    const hlo::Type type = resting_type(array_of(cell));
    const hlo::Ints sizes = hlo::bounds(type.shape);
    const auto contents = std::make_shared<c10::Storage>(
        converted(trace::with_room(on_host(cell), array_of(cell).bytes), hlo::product(sizes),
                  trace::carrier_type(cell.layout->dtype), type.dtype));
    return backend.client().start_upload(backend.device(device),
                                         {contents->mutable_data(), type.dtype, sizes}, contents);
  }

  int64_t bytes_of(const trace::Cell& cell) const override {
    if (cell.shards) return shard_bytes(cell);
    if (!compile::narrows_floats()) return array_of(cell).bytes;
    const hlo::Type type = resting_type(array_of(cell));
    return hlo::product(hlo::bounds(type.shape)) * byte_size(type.dtype);
  }
};

}  // namespace

const Executor& device_executor() {
  static const Executor& executor = *new DeviceExecutor;
  return executor;
}

}  // namespace lazuli::run
