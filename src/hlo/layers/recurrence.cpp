#include "hlo/layers/recurrence.h"
#include "hlo/contraction.h"
#include "hlo/control.h"

namespace lazuli::hlo {
namespace {

struct Matrices {
  using Array = Value;

  static Values split(Value x, int64_t count) {
    const int64_t width = x.size(1) / count;
    Values parts;
    for (int64_t i = 0; i < count; ++i) parts.push_back(narrow(x, 1, i * width, width));
    return parts;
  }
  static Value join(const Values& parts) { return concat(parts, 1); }
  static Value where_positive(Value x, Value y) { return select(x <= 0, 0, y); }
};

using Step = RecurrentStep<Matrices>;

Values corner(Value time) {
  const Value zero = constant(0, DType::s64);
  return {time, zero, zero};
}

Value at(Value sequence, Value time) {
  return squeeze(dynamic_slice(sequence, corner(time), with_dim(sequence.shape(), 0, 1)), {0});
}

Value with(Value sequence, Value time, Value matrix) {
  return dynamic_update_slice(sequence, unsqueeze(matrix, 0), corner(time));
}

Value zeros_over_time(Value sequence, Value matrix) {
  return full(joined({sequence.dim(0)}, matrix.shape()), 0, matrix.dtype());
}

}  // namespace

Values Recurrence::expand(const Values& operands) const {
  return loop(operands, transpose(operands[3], {1, 0}));
}

Values Recurrence::loop(const Values& operands, Value columns) const {
  const Value from_inputs = operands[0];
  const Value hidden = operands[1];
  const Value memory = operands[2];
  const Value bias = operands[4];
  const Values results = for_loop(
      from_inputs.dim(0),
      {zeros_over_time(from_inputs, hidden), zeros_over_time(from_inputs, memory),
       full_like(from_inputs, 0), hidden, memory},
      [&](Value time, const Values& state) {
        const Step::State before{state[3], state[4]};
        const Value product = matmul(before.hidden, columns);
        const Step step{cell, at(from_inputs, time), product + bias, before};
        const Step::State after = step.after();
        return Values{with(state[0], time, after.hidden), with(state[1], time, after.memory),
                      with(state[2], time, step.from_hidden), after.hidden, after.memory};
      });
  return pick(results, range(3));
}

Values RecurrenceGradients::expand(const Values& operands) const {
  const Value grad_hiddens = operands[0];
  const Value grad_memories = operands[1];
  const Value from_inputs = operands[2];
  const Value from_hiddens = operands[3];
  const Value hiddens_before = operands[4];
  const Value memories_before = operands[5];
  const Value weight = operands[6];
  const Dim length = from_inputs.dim(0);
  const Value zeros = full_like(from_inputs, 0);
  Values results = for_loop(
      length,
      {zeros, zeros, full_like(take(grad_hiddens, 0, 0), 0),
       full_like(take(grad_memories, 0, 0), 0)},
      [&](Value done, const Values& state) {
        const Value time = size_value(length, DType::s64) - 1 - done;
        const Step step{cell,
                        at(from_inputs, time),
                        at(from_hiddens, time),
                        {at(hiddens_before, time), at(memories_before, time)}};
        const Step::Gradients grads =
            step.gradients({state[2] + at(grad_hiddens, time), state[3] + at(grad_memories, time)});
        const Value hidden = matmul(grads.from_hidden, weight);
        return Values{with(state[0], time, grads.from_input),
                      with(state[1], time, grads.from_hidden),
                      cell == Cell::gru ? hidden + grads.state.hidden : hidden, grads.state.memory};
      });
  // The two are equal but for a GRU, and XLA drops the part of a loop's state that nothing reads.
  if (cell != Cell::gru) results[1] = results[0];
  return results;
}

}  // namespace lazuli::hlo
