#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <vector>

#include "base/hash.h"
#include "base/metrics.h"
#include "lower/registry.h"

namespace lazuli::trace {

/// What we know about one overload of an operator, worked out once from its schema.
struct Op {
  struct Parameter {
    bool written = false;
    bool is_out = false;
    bool old_value_unused = false;  // by the lowering
    bool input_number = false;      // a number given here is an input of the program
    bool is_dtype = false;
    bool is_generator = false;
    std::optional<int64_t> default_integer;
  };

  /// Where a lowering's argument comes from, if not from the argument at that position.
  static constexpr int from_nothing = -1, from_out_dtype = -2;

  /// An op that has no lowering.
  explicit Op(const c10::OperatorHandle& handle);
  Op(const c10::OperatorHandle& handle, const lower::Lowering& lowering, std::vector<int> sources);

  c10::OperatorHandle handle;
  std::string name;  // such as "aten::add"
  Hash hash;
  std::vector<Parameter> parameters;
  std::vector<int> returned_arguments;  // for each return, the argument that it is, or -1
  /// Its kernel is PyTorch's or ours, so it needs no Python and may run later, on any thread.
  bool built_in = false;
  /// Its results are tensors whose sizes follow from the sizes of its arguments.
  bool has_static_results = false;

  const lower::Lowering* lowering = nullptr;
  std::vector<int> sources;  // of the lowering's arguments

  Counter* calls;         // "xla::add"
  Counter* host_calls;    // "aten::add"
  Counter* kernel_calls;  // "interpreted::add", for calls that have no recipe
};

/// Each op that has a lowering, and the in-place and `out=` forms that follow from it.
std::vector<std::unique_ptr<Op>> lowered_ops();

}  // namespace lazuli::trace
