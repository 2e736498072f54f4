// The loop of a recurrent layer over time, and that of its gradient. device/own_ops/recurrent.cpp
// defines the two ops, and keeps all that does not depend on the previous step outside them.
#include "hlo/composite.h"
#include "hlo/layers/recurrence.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Cell cell_of(int64_t number, Value from_inputs, Value weight) {
  require(number >= 0 && number <= static_cast<int64_t>(Cell::relu), "a known cell");
  const auto cell = static_cast<Cell>(number);
  require(is_floating(weight.dtype()) && from_inputs.rank() == 3 && !from_inputs.empty() &&
              weight.dim(0) == weight.dim(1) * gate_count(cell),
          "a sequence, and the weights of that cell");
  return cell;
}

/// The types of the arrays that hold something for each step and sequence.
struct OverTime {
  OverTime(Cell cell, Value from_inputs, Value weight)
      : gates{weight.dtype(), with_dim(from_inputs.shape(), 2, weight.dim(0))},
        hiddens{weight.dtype(), with_dim(gates.shape, 2, weight.dim(1))},
        memories{weight.dtype(), with_dim(gates.shape, 2, cell == Cell::lstm ? weight.dim(1) : 0)} {
  }

  Type gates, hiddens, memories;
};

Type of_one_step(const Type& type) { return {type.dtype, pick(type.shape, {1, 2})}; }

Values recurrence(Value from_inputs, Value hidden, Value memory, Value weight, Value bias,
                  int64_t cell_number) {
  const Cell cell = cell_of(cell_number, from_inputs, weight);
  const auto [gates, hiddens, memories] = OverTime(cell, from_inputs, weight);
  const Values operands{from_inputs, hidden, memory, weight, bias};
  const std::vector<Type> types{gates,
                                of_one_step(hiddens),
                                of_one_step(memories),
                                weight.type(),
                                {weight.dtype(), {weight.dim(0)}}};
  require(types_of(operands) == types, "arrays that suit the weight");
  return composite(Recurrence{cell}, operands, {hiddens, memories, gates});
}

Values recurrence_backward(Value grad_hiddens, Value grad_memories, Value from_inputs,
                           Value from_hiddens, Value hiddens_before, Value memories_before,
                           Value weight, int64_t cell_number) {
  const Cell cell = cell_of(cell_number, from_inputs, weight);
  const auto [gates, hiddens, memories] = OverTime(cell, from_inputs, weight);
  const Values operands{grad_hiddens,   grad_memories,   from_inputs, from_hiddens,
                        hiddens_before, memories_before, weight};
  const std::vector<Type> types{hiddens, memories, gates, gates, hiddens, memories, weight.type()};
  require(types_of(operands) == types, "arrays that suit the weight");
  return composite(RecurrenceGradients{cell}, operands,
                   {gates, gates, of_one_step(hiddens), of_one_step(memories)});
}

const Register registered{
    {"lazuli::recurrence", recurrence},
    {"lazuli::recurrence_backward", recurrence_backward},
};

}  // namespace
}  // namespace lazuli::lower
