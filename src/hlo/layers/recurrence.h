// The loop of a recurrent layer over time, and that of its gradient.
#pragma once

#include "hlo/layers/recurrent_cell.h"
#include "hlo/value.h"

namespace lazuli::hlo {

/// From the inputs' products [time, batch, gates], the first hidden state and memory, the weight
/// and the bias, to each step's hidden state, memory and product with the weight.
struct Recurrence {
  static constexpr std::string_view name = "lazuli.recurrence";
  Cell cell{};
  Values expand(const Values& operands) const;
  /// `columns` is the weight, transposed.
  Values loop(const Values& operands, Value columns) const;
};

/// From the gradients of the hidden states and memories, both products, the states before each step
/// and the weight, to the gradients of both products and of the first state.
struct RecurrenceGradients {
  static constexpr std::string_view name = "lazuli.recurrence_gradients";
  Cell cell{};
  Values expand(const Values& operands) const;
};

}  // namespace lazuli::hlo
