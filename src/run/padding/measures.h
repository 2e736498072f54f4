#pragma once

#include "compile/padding.h"
#include "trace/tape.h"

namespace lazuli::run {

/// A graph, taken apart into its sizes and all the rest. Offsets are in neither part.
struct Measures {
  explicit Measures(const trace::Graph& graph);

  Hash form;
  hlo::Ints integers;        // sizes and strides; 0 and 1 count as form, as ops treat them apart
  std::vector<size_t> ends;  // of each node's integers
};

/// The graph's padding, given open sizes in the place of its `integers`. `moving` is as `generate`
/// takes it. It may throw CannotPad.
compile::Padding padding_for(const trace::Graph& graph, const hlo::Shape& counts,
                             const hlo::Shape& integers, const std::vector<bool>& moving);

}  // namespace lazuli::run
