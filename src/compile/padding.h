#pragma once

#include <unordered_map>

#include "trace/open_sizes.h"

namespace lazuli::compile {

/// Makes a graph's program serve other sizes too, by the rules of bounded shapes.
struct Padding {
  hlo::Shape counts;  // numbered from 0, with their ranges; each launch gives their values
  /// For the calls that have a size which varies, in terms of those.
  std::unordered_map<const trace::Node*, trace::OpenSizes> calls;
  /// For the storages whose size varies: an array that holds any of them, from its start.
  std::unordered_map<const trace::Cell*, trace::LayoutPtr> rooms;
};

/// An op of the graph has no rule for a size that varies.
struct CannotPad : Error {
  using Error::Error;
};

}  // namespace lazuli::compile
