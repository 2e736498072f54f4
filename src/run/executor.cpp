#include "run/executor.h"
#include "compile/narrowing.h"
#include "trace/kernel.h"

namespace lazuli::run {

const Executor& Executor::current() {
  const bool is_shared = Backend::get().shares_host_memory && !compile::narrows_floats();
  return is_shared ? host_executor() : device_executor();
}

c10::Storage on_host(trace::Cell& cell) {
  if (cell.host) return cell.host;
  if (cell.state == trace::Cell::State::blank) return trace::zeros_on_host(cell.layout->bytes);
  if (!cell.buffer && !cell.shards) bug("a value was read before it was computed");
  return Executor::current().read(cell);
}

const pjrt::Buffer& on_device(trace::Cell& cell, int device, const trace::LayoutPtr& room) {
  const bool has_room = cell.room && room ? cell.room->hash == room->hash : cell.room == room;
  if (!has_room) {
    if (cell.buffer) cell.host = cell.foreseen ? cell.foreseen : on_host(cell);
    cell.buffer = nullptr;
    cell.room = room;
  }
  if (!cell.buffer) cell.buffer = Executor::current().make_buffer(cell, device);
  // A program that fails may take the memory with it, so `on_host` has to ask the buffer again.
  cell.host = {};
  cell.one_memory = false;
  return *cell.buffer;
}

void charge(trace::Cell& cell, Ledger& ledger) {
  cell.charge = {ledger, cell.host ? cell.layout->bytes : Executor::current().bytes_of(cell)};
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
