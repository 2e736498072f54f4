// The part of a signature that says which of its sizes are open.
#pragma once

#include <span>

#include "hlo/builder.h"
#include "hlo/polynomial.h"
#include "lower/open_view.h"
#include "lower/registry.h"
#include "trace/node.h"

namespace lazuli::trace {

/// In a signature, the counts are numbered from 0 in the order in which the call mentions them, so
/// that it serves each step anew. Their values are the last inputs of the node.
struct OpenSizes {
  /// An integer among the arguments.
  struct Integer {
    int32_t argument = 0;
    int32_t item = -1;  // in a list
    hlo::Dim value;
  };

  hlo::Shape counts;
  std::vector<std::optional<lower::OpenView>> views;  // for each operand
  std::vector<Integer> integers;

  std::vector<hlo::Shape> results;
  /// Unless this is empty, the call cannot be recorded before these are taken to be equal.
  std::vector<std::pair<hlo::Dim, hlo::Dim>> assumptions;

  /// Null for an operand whose view is fixed.
  const lower::OpenView* view(size_t operand) const {
    return views[operand] ? &*views[operand] : nullptr;
  }
  Hash hash() const;
  /// With each count replaced by the size at its number.
  OpenSizes with(const hlo::Shape& sizes) const;
  /// With counts that are parameters of the program being built.
  OpenSizes with_parameters(hlo::Builder& builder) const;
  /// Puts the open integers in the place of their bounds.
  void fill_in(std::vector<lower::Argument>& arguments) const;

  void keep_results(const lower::Tensors& lowered);
  /// Calls `lower` until it no longer declines for want of two open sizes being equal.
  void assume_what_it_takes(const std::function<void()>& lower);
};

/// Throws NeedsFixedSize if room for the bound would be huge, though the array may well be empty.
void require_modest(const hlo::Shape& shape, int64_t element_bytes);

std::span<const CellPtr> count_cells(const Node& node);
/// Null if the node has none. `inputs` are its values, and the graph's values are numbered.
std::optional<OpenSizes> open_sizes_in_program(const Node& node, const hlo::Values& inputs);
/// Makes the node an ordinary one, for the values that its counts have turned out to have.
void give_real_sizes(Node& node, const Ints& counts);

/// These two are empty where all sizes are fixed. Written storages follow the new tensors.
hlo::Shape open_operand_shape(const Signature& signature, size_t operand);
hlo::Shape open_result_shape(const Signature& signature, size_t result);
/// Such as "f32[<=80,10]".
std::string describe(c10::ScalarType dtype, const hlo::Shape& shape);

}  // namespace lazuli::trace
