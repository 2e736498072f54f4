#pragma once

#include <c10/core/Storage.h>

#include <exception>

#include "base/ledger.h"
#include "base/pooled.h"
#include "pjrt/client.h"
#include "trace/layout.h"

namespace lazuli::trace {

struct Node;
struct Shards;

/// No element of an array of integers lies outside these, if it is read as `dtype`.
struct Extremes {
  int64_t low = 0, high = 0;
  c10::ScalarType dtype = c10::ScalarType::Undefined;  // while they are not known
};

/// One value of one storage. A write gives the storage a new cell. Apart from its reference count,
/// a cell is guarded by its device's lock.
struct Cell : c10::intrusive_ptr_target, Pooled {
  enum class State : uint8_t {
    blank,    // never written; reads as zeros
    pending,  // the result of a node that has not run
    ready,    // in `host`, `buffer` or both; the program that fills `buffer` may still be running
    failed,   // follows from an op that raised `error`
  };

  Cell(LayoutPtr layout, State state, uint64_t born)
      : layout(std::move(layout)), born(born), state(state) {}

  /// Whether it is pending or ready. The others are inputs only of nodes that read zeros or
  /// nothing.
  bool has_value() const { return state == State::pending || state == State::ready; }

  void forget_foresight() {
    foreseen = {};
    extremes = {};
  }

  LayoutPtr layout;
  uint64_t born;  // when the storage got its first value, on the clock of `tick`
  State state;
  bool one_memory = false;  // `host` and `buffer` are the same memory
  bool shared = false;      // another cell has this memory too, so nobody may overwrite it
  bool is_running = false;  // the program that fills it has yet to be found to have succeeded
  uint64_t turn = 0;        // in which a backlog fills it, if one does
  c10::Storage host;
  pjrt::BufferPtr buffer;
  LayoutPtr room;  // if not null, the larger array that `buffer` is; the value lies at its start
  std::shared_ptr<const Shards> shards;  // in place of `buffer`, under SPMD
  Charge charge;                         // for its memory, until a newer cell takes that over
  std::exception_ptr error;
  const Node* producer = nullptr;  // valid only while it is pending

  // What the host knows of the value without waiting for the device; see run/foresight.h.
  c10::Storage foreseen;
  Extremes extremes;

  // Notes of the walk over the tape with the number `walk`.
  uint64_t walk = 0;
  int32_t value = 0;
  int32_t uses = 0;
};

using CellPtr = c10::intrusive_ptr<Cell>;

/// A number that grows with each call, to order storages and nodes in time.
uint64_t tick();

/// What an `xla` storage points to in place of memory.
struct Slot {
  CellPtr cell;
};

}  // namespace lazuli::trace
