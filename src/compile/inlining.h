// A Function as part of a program that something else is building.
#pragma once

#include "trace/function.h"
#include "trace/tape.h"

namespace lazuli::compile {

/// Where a graph's numbers come from and its checks go, if it is not a program of its own.
struct Inlining {
  std::function<hlo::Value(const trace::Node&, int64_t index, DType dtype, bool weak)> number;
  /// That of a host call has its s64 ticket in place of the boolean.
  std::vector<lower::Check>& checks;
};

/// The graph's outputs, in the open region of the current Builder. Defined beside `generate`.
hlo::Values emit_graph(const trace::Graph& graph, const hlo::Values& inputs,
                       const Inlining& inlining);

/// The function's outputs. `parameters` are row-major arrays of any shape; `numbers` are weak.
hlo::Values emit_function(const trace::Function& function, const hlo::Values& parameters,
                          const hlo::Values& numbers, std::vector<lower::Check>& checks);

/// Each check's flag, followed by its details.
hlo::Values report_of(const std::vector<lower::Check>& checks);

}  // namespace lazuli::compile
