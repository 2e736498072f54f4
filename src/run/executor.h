#pragma once

#include "compile/backend.h"
#include "trace/node.h"

namespace lazuli::run {

using compile::Backend;
using compile::Tier;

/// Where values lie, and how they get to programs and back. Devices are given by their index.
class Executor {
 public:
  /// The host's on the CPU plugin, unless floats are narrowed or SPMD is on; else the device's.
  static const Executor& current();

  virtual ~Executor() = default;

  /// Whether PyTorch's kernels can work on the values where they lie.
  virtual bool interprets() const = 0;
  /// Takes in a cell whose contents have just come from the user.
  virtual void receive(trace::Cell& cell, int device) const = 0;
  /// For a ready cell that has no memory on the host, and whose program has finished.
  virtual c10::Storage read(trace::Cell& cell) const = 0;
  /// For a ready cell that has no buffer.
  virtual pjrt::BufferPtr make_buffer(trace::Cell& cell, int device) const = 0;
  /// The memory that a ready cell takes on one device.
  virtual int64_t bytes_of(const trace::Cell& cell) const = 0;
};

/// Programs, the interpreter and the user's reads all use one memory.
const Executor& host_executor();
/// Values lie in the plugin's buffers, and reach the host as copies.
const Executor& device_executor();

/// The program that writes the cell has to have finished.
c10::Storage on_host(trace::Cell& cell);
/// A buffer that has another `room` is replaced, by way of the host.
const pjrt::Buffer& on_device(trace::Cell& cell, int device, const trace::LayoutPtr& room = {});

/// Enters a cell that has just got its memory in the ledger.
void charge(trace::Cell& cell, Ledger& ledger);
/// The same for the results of a node that was interpreted, which may have written in place.
void charge(const trace::Node& node, Ledger& ledger);

}  // namespace lazuli::run
