// The loop of a recurrent layer over time, and that of its gradient. device/own_ops/recurrent.cpp defines
// the two ops, and keeps all that does not depend on the previous step outside them.
#include "hlo/host_kernels.h"
#include "cpu/kernels/recurrence.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

using kernels::Cell;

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

using Step = kernels::RecurrentStep<Matrices>;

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

Cell cell_of(int64_t number, Value from_inputs, Value weight) {
  require(number >= 0 && number <= static_cast<int64_t>(Cell::relu), "a known cell");
  const auto cell = static_cast<Cell>(number);
  require(from_inputs.rank() == 3 && !from_inputs.empty() &&
              weight.dim(0) == weight.dim(1) * gate_count(cell),
          "a sequence, and the weights of that cell");
  return cell;
}

/// In the kernel each thread reads all of the weight at each step, so that has to stay in the
/// cache.
bool loops_on_host(Value from_inputs, Value weight) {
  return from_inputs.dtype() == DType::f32 && suits_kernels({from_inputs, weight}) &&
         weight.count().bound() <= int64_t{1} << 21;
}

/// The types of the arrays that hold something for each step and sequence.
struct OverTime {
  OverTime(Cell cell, Value from_inputs, Value weight)
      : gates{DType::f32, with_dim(from_inputs.shape(), 2, weight.dim(0))},
        hiddens{DType::f32, with_dim(gates.shape, 2, weight.dim(1))},
        memories{DType::f32, with_dim(gates.shape, 2, cell == Cell::lstm ? weight.dim(1) : 0)} {}

  Type gates, hiddens, memories;
};

Type of_one_step(const Type& type) { return {type.dtype, pick(type.shape, {1, 2})}; }

Values loop_on_host(std::string_view name, Cell cell, Value weight, const Shape& sequences,
                    const Values& operands, const std::vector<Type>& operand_types,
                    const std::vector<Type>& results) {
  require(types_of(operands) == operand_types, "arrays that suit the weight");
  const Placement placed = place(weight, {0, 1});
  const kernels::Recurrence plan{static_cast<int64_t>(cell), sequences[0].fixed(),
                                 sequences[1].fixed(), weight.size(1), placed.strided<2>()};
  return emit_kernel_call(name, hlo::numbers_of(plan), joined({placed.storage}, operands), results);
}

Values recurrence(Value from_inputs, Value hidden, Value memory, Value weight, Value bias,
                  int64_t cell_number) {
  const Cell cell = cell_of(cell_number, from_inputs, weight);
  if (loops_on_host(from_inputs, weight)) {
    const auto [gates, hiddens, memories] = OverTime(cell, from_inputs, weight);
    return loop_on_host(
        "recurrence", cell, weight, gates.shape, {from_inputs, hidden, memory, bias},
        {gates, of_one_step(hiddens), of_one_step(memories), {DType::f32, {weight.dim(0)}}},
        {hiddens, memories, gates});
  }
  // Transposed once: with few rows, a product that reads its second operand across is slow.
  const Value columns = optimization_barrier({transpose(weight, {1, 0})})[0];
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

Values recurrence_backward(Value grad_hiddens, Value grad_memories, Value from_inputs,
                           Value from_hiddens, Value hiddens_before, Value memories_before,
                           Value weight, int64_t cell_number) {
  const Cell cell = cell_of(cell_number, from_inputs, weight);
  if (loops_on_host(from_inputs, weight)) {
    const auto [gates, hiddens, memories] = OverTime(cell, from_inputs, weight);
    std::vector<Type> results{of_one_step(hiddens), of_one_step(memories), gates};
    if (cell == Cell::gru) results.push_back(gates);
    const Values grads = loop_on_host(
        "recurrence_gradients", cell, weight, gates.shape,
        {grad_hiddens, grad_memories, from_inputs, from_hiddens, hiddens_before, memories_before},
        {hiddens, memories, gates, gates, hiddens, memories}, results);
    return {grads[2], grads.back(), grads[0], grads[1]};
  }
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

const Register registered{
    {"lazuli::recurrence", recurrence},
    {"lazuli::recurrence_backward", recurrence_backward},
};

}  // namespace
}  // namespace lazuli::lower
