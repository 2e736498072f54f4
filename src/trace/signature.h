#pragma once

#include <ATen/core/ivalue.h>

#include <vector>

#include "lower/context.h"
#include "lower/view.h"
#include "trace/layout.h"

namespace lazuli::cpu {
struct Recipe;
}

namespace lazuli::trace {

struct Function;
struct Op;
struct OpenSizes;

/// A place among a call's arguments that holds something other than a constant.
struct Hole {
  enum class Kind : uint8_t {
    operand,         // a tensor on the device
    number,          // a Scalar, float or int
    wrapped_number,  // a Python number that PyTorch has made a tensor of
    host_scalar,     // a 0-d tensor on the CPU
    generator,       // stands for one key drawn from it
  };

  Kind kind{};
  c10::ScalarType dtype{};  // of a number
  int32_t argument = 0;
  int32_t item = -1;  // in a list
  int32_t index = 0;  // among the operands, or among the numbers
};

/// All that calls have in common if they differ only in data, run-time numbers and offsets: the op,
/// its constants, the form of its operands, and what follows from those. Made once, then shared.
struct Signature : c10::intrusive_ptr_target {
  enum class Route : uint8_t {
    lowered,    // StableHLO
    host_call,  // PyTorch's CPU kernel, called from inside the program
    immediate,  // PyTorch's CPU kernel, at once, after a cut
  };

  struct Operand {
    c10::ScalarType dtype{};
    lower::View view;
    int32_t input = 0;  // which of the storages
    int32_t argument = 0;
    int64_t last_offset = 0;  // at which it still lies inside the storage
  };

  struct Write {
    int32_t input = 0;
    bool replaces_all = false;  // nothing of the old value is read or left
  };

  /// An `out=` tensor that has to take this layout before the call can be recorded.
  struct Resize {
    int32_t operand = 0;
    LayoutPtr layout;
  };

  /// What it takes to know that a call will not fail on its values.
  enum class Risk : uint8_t { none, demands_met, running_it };

  struct Demand {
    int32_t operand = 0;
    lower::Allowed allowed;
  };

  const Op* op = nullptr;
  Hash hash;
  c10::ScalarType default_dtype{};
  std::vector<c10::IValue> arguments;  // with nothing of use in the holes
  std::vector<Hole> holes;
  std::vector<Operand> operands;
  std::vector<LayoutPtr> inputs;  // one for each distinct storage
  /// Null unless the call has open sizes. Then all sizes here are the bounds of those.
  std::shared_ptr<OpenSizes> open;

  Route route = Route::immediate;
  std::vector<LayoutPtr> results;     // of new tensors; null for one that is undefined
  std::vector<int32_t> list_lengths;  // for each return of the schema; -1 unless it is a list
  std::vector<int32_t> written_operands;
  std::vector<Write> writes;
  std::vector<Resize> resizes;
  std::vector<lower::Precondition> preconditions;
  bool may_fail = false;      // depending on values
  int64_t bytes_moved = 0;    // by reading each operand and writing each result once
  int64_t multiply_adds = 0;  // in its products, convolutions and attention
  /// How the first tier runs it, unless that is with PyTorch's kernel.
  std::shared_ptr<const cpu::Recipe> recipe;
  Risk risk = Risk::none;
  std::vector<Demand> demands;
  int64_t positions = 0;  // if not 0, the last result holds positions among so many, like argmax's
  /// Null unless it stands for a run of calls, and then has no arguments or operands; see
  /// folding.h.
  std::shared_ptr<const Function> folded;
  int64_t op_count = 1;
  std::vector<std::shared_ptr<const Function>> functions;  // that it calls, so that they live on
};

using SignaturePtr = c10::intrusive_ptr<Signature>;

}  // namespace lazuli::trace
