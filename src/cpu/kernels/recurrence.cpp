#include "cpu/kernels/recurrence.h"

namespace lazuli::kernels {
namespace {

/// The lengths of the rows of a layer's arrays.
struct Widths {
  explicit Widths(const Recurrence& how)
      : cell(static_cast<Cell>(how.cell)),
        hidden(how.width),
        memory(cell == Cell::lstm ? how.width : 0),
        gates(gate_count(cell) * how.width) {}

  Cell cell;
  int64_t hidden, memory, gates;
};

Matrix weight_of(const Recurrence& how, const float* weight) {
  return {weight + how.weight.offset, how.weight.strides[0], how.weight.strides[1]};
}

Split sequences_of(const Recurrence& how, const Widths& widths, const Team& team) {
  return {how.batch, team.tasks_for(how.length * how.batch * widths.gates * how.width, 1)};
}

}  // namespace

void recur(const Recurrence& how, const float* weight, const CellStep& first, const Team& team) {
  const Routines& simd = routines();
  const Widths widths(how);
  const Scratch packed(how.width * round_up(widths.gates, simd.panel_width));
  const Panels panels =
      pack_panels(weight_of(how, weight).transposed(), how.width, widths.gates, packed.data());
  const Split shares = sequences_of(how, widths, team);
  team.for_each(shares.count(), [&](int64_t share) {
    const Range own = shares[share];
    for (int64_t time = 0; time < how.length; ++time) {
      const int64_t now = time * how.batch;
      const float* hidden =
          time == 0 ? first.hidden_before : first.hidden + (now - how.batch) * widths.hidden;
      const float* memory =
          time == 0 ? first.memory_before : first.memory + (now - how.batch) * widths.memory;
      multiply_panels(Matrix{hidden, widths.hidden}.from(own.start, 0), panels,
                      Rows{first.from_hidden, widths.gates}.from(now + own.start, 0),
                      {own.size, widths.gates, how.width}, false);
      for (int64_t i = own.start; i < own.end(); ++i) {
        const int64_t row = now + i;
        simd.step_cell(
            widths.cell, how.width,
            {first.from_input + row * widths.gates, hidden + i * widths.hidden,
             memory + i * widths.memory, first.bias, first.hidden + row * widths.hidden,
             first.memory + row * widths.memory, first.from_hidden + row * widths.gates});
      }
    }
  });
}

void recur_backward(const Recurrence& how, const float* weight, const CellGradient& first,
                    const Team& team) {
  const Routines& simd = routines();
  const Widths widths(how);
  const Scratch packed(widths.gates * round_up(how.width, simd.panel_width));
  const Panels panels = pack_panels(weight_of(how, weight), widths.gates, how.width, packed.data());
  std::fill_n(first.grad_hidden, how.batch * widths.hidden, 0.0F);
  std::fill_n(first.grad_memory, how.batch * widths.memory, 0.0F);
  const Split shares = sequences_of(how, widths, team);
  team.for_each(shares.count(), [&](int64_t share) {
    const Range own = shares[share];
    for (int64_t now = (how.length - 1) * how.batch; now >= 0; now -= how.batch) {
      for (int64_t i = own.start; i < own.end(); ++i) {
        const int64_t hidden = (now + i) * widths.hidden;
        const int64_t memory = (now + i) * widths.memory;
        const int64_t gates = (now + i) * widths.gates;
        simd.step_cell_back(
            widths.cell, how.width,
            {first.grad_hidden_output + hidden, first.grad_memory_output + memory,
             first.from_input + gates, first.from_hidden + gates, first.hidden_before + hidden,
             first.memory_before + memory, first.grad_hidden + i * widths.hidden,
             first.grad_memory + i * widths.memory, first.grad_from_input + gates,
             first.grad_from_hidden + gates});
      }
      multiply_panels(Matrix{first.grad_from_hidden, widths.gates}.from(now + own.start, 0), panels,
                      Rows{first.grad_hidden, widths.hidden}.from(own.start, 0),
                      {own.size, how.width, widths.gates}, widths.cell == Cell::gru);
    }
  });
}

}  // namespace lazuli::kernels
