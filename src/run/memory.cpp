#include "run/memory.h"

#include "compile/backend.h"
#include "compile/narrowing.h"
#include "run/shards.h"
#include "trace/kernel.h"

namespace lazuli::run {
namespace {

int64_t element_count(const trace::Layout& layout) { return hlo::product(layout.sizes); }

bool is_narrowed(const trace::Layout& layout) {
  return narrows_floats() && resting_type(layout) != layout.stored_type();
}

c10::Storage converted(const c10::Storage& source, int64_t count, DType from, DType to) {
  const trace::PlainDispatch plain;
  c10::Storage result = trace::allocate_host(count * byte_size(to));
  trace::host_tensor(result, trace::torch_type(to), {count}, {1})
      .copy_(trace::host_tensor(source, trace::torch_type(from), {count}, {1}));
  return result;
}

c10::Storage download_widened(const trace::Cell& cell) {
  const DType narrow = resting_type(*cell.layout).dtype;
  const int64_t count = element_count(*cell.layout);
  const c10::Storage copy = trace::allocate_host(count * byte_size(narrow));
  cell.buffer->download(copy.mutable_data(), copy.nbytes());
  return converted(copy, count, narrow, trace::carrier_type(cell.layout->dtype));
}

pjrt::BufferPtr transfer(c10::Storage contents, const trace::Layout& layout, PJRT_Device* device) {
  const Backend& backend = Backend::get();
  const hlo::Type type = resting_type(layout);
  if (is_narrowed(layout)) {
    contents =
        converted(contents, element_count(layout), trace::carrier_type(layout.dtype), type.dtype);
  }
  const hlo::Ints sizes = hlo::bounds(type.shape);
  const pjrt::HostArray array{contents.mutable_data(), type.dtype, sizes};
  if (!backend.shares_host_memory || layout.bytes == 0) return backend.client.upload(device, array);
  return backend.client.adopt(device, array, std::make_shared<c10::Storage>(std::move(contents)));
}

}  // namespace

c10::Storage on_host(trace::Cell& cell) {
  if (cell.host) return cell.host;
  const int64_t bytes = cell.layout->bytes;
  if (cell.state == trace::Cell::State::blank) return trace::zeros_on_host(bytes);
  if (cell.shards) return assemble(cell);
  if (!cell.buffer) bug("a value was read before it was computed");
  if (is_narrowed(*cell.layout)) return download_widened(cell);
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
  if (!cell.buffer)
    cell.buffer = transfer(cell.shards ? assemble(cell) : cell.host, *cell.layout, device);
  // A program that fails may take the memory with it, so `on_host` has to ask the buffer again.
  cell.host = {};
  cell.one_memory = false;
  return *cell.buffer;
}

void charge(trace::Cell& cell, Ledger& ledger) {
  const trace::Layout& layout = *cell.layout;
  if (cell.shards) {
    cell.charge = {ledger, shard_bytes(cell)};
    return;
  }
  cell.charge = {ledger, cell.buffer && is_narrowed(layout)
                             ? element_count(layout) * byte_size(resting_type(layout).dtype)
                             : layout.bytes};
}

void charge(const trace::Node& node, Ledger& ledger) {
  for (size_t i = 0; i < node.signature->writes.size(); ++i) {
    trace::Cell& old = *node.inputs[node.signature->writes[i].input];
    if (old.host && old.host.is_alias_of(node.written(i)->host)) old.charge = {};
  }
  for (const trace::CellPtr& result : node.results) {
    if (result) charge(*result, ledger);
  }
}

}  // namespace lazuli::run
