// The steps of recurrent layers, on one vector of features at a time.
#pragma once

#include "kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

/// A vector for each gate, or only the first. The compiler drops those that nothing reads.
struct Gates {
  Vector at[4];
};

inline Gates operator+(const Gates& a, const Gates& b) {
  return {a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2], a.at[3] + b.at[3]};
}
inline Gates operator-(const Gates& a, const Gates& b) { return {a.at[0] - b.at[0]}; }
inline Gates operator-(int a, const Gates& b) { return {static_cast<float>(a) - b.at[0]}; }
inline Gates operator*(const Gates& a, const Gates& b) { return {a.at[0] * b.at[0]}; }
inline Gates sigmoid(const Gates& x) { return {1.0F / (1.0F + exp(-x.at[0]))}; }

inline Gates tanh(const Gates& gates) {
  const Vector x = gates.at[0];
  const Vector square = x * x;
  Vector series = square * (62.0F / 2835) - 17.0F / 315;
  series = series * square + 2.0F / 15;
  series = series * square - 1.0F / 3;
  // Near 0, the difference from 1 would lose digits.
  return {square < 0.09F ? series * square * x + x : 1.0F - 2.0F / (exp(x + x) + 1.0F)};
}

struct Vectors {
  using Array = Gates;
  struct Parts {
    Gates first, second, third, fourth;
    Gates operator[](int i) const {
      return i == 0 ? first : i == 1 ? second : i == 2 ? third : fourth;
    }
  };

  static Parts split(const Gates& x, int64_t count) {
    return {{x.at[0]}, {x.at[1]}, {x.at[2]}, {x.at[3]}};
  }
  static Gates join(const Parts& x) {
    return {x.first.at[0], x.second.at[0], x.third.at[0], x.fourth.at[0]};
  }
  static Gates where_positive(const Gates& x, const Gates& y) {
    return {x.at[0] <= 0.0F ? Vector{} : y.at[0]};
  }
};

/// Reads and writes the features from `at` on, of `Count` gates.
template <int Count, class Access>
struct Features {
  int64_t at, width;
  Access access;

  Gates load(const float* row) const {
    Gates x{};
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) x.at[i] = access.load(row + i * width + at);
    return x;
  }
  void store(float* row, const Gates& x) const {
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) access.store(row + i * width + at, x.at[i]);
  }
};

/// Calls `visit(number of the cell, gates, hidden, memory)` with the Features of each vector.
template <class Visit>
[[gnu::always_inline]] inline void for_each_feature(Cell cell, int64_t width, const Visit& visit) {
  with_constant<4>(static_cast<int>(cell) + 1, [&](auto number) {
    constexpr auto kind = static_cast<Cell>(decltype(number)::value - 1);
    for_each_vector(width, [&]<class Access>(int64_t at, Access access) {
      visit(Constant<static_cast<int>(kind)>(),
            Features<gate_count(kind), Access>{at, width, access},
            Features<1, Access>{at, width, access},
            Features<kind == Cell::lstm ? 1 : 0, Access>{at, width, access});
    });
  });
}

inline void step_cell(Cell kind, int64_t width, const CellStep& rows) {
  for_each_feature(kind, width,
                   [&](auto number, auto gates, auto hidden, auto memory) __attribute__((flatten)) {
                     constexpr auto cell = static_cast<Cell>(decltype(number)::value);
                     const RecurrentStep<Vectors> step{
                         cell,
                         gates.load(rows.from_input),
                         gates.load(rows.from_hidden) + gates.load(rows.bias),
                         {hidden.load(rows.hidden_before), memory.load(rows.memory_before)}};
                     const auto after = step.after();
                     gates.store(rows.from_hidden, step.from_hidden);
                     hidden.store(rows.hidden, after.hidden);
                     memory.store(rows.memory, after.memory);
                   });
}

inline void step_cell_back(Cell kind, int64_t width, const CellGradient& rows) {
  for_each_feature(
      kind, width, [&](auto number, auto gates, auto hidden, auto memory) __attribute__((flatten)) {
        constexpr auto cell = static_cast<Cell>(decltype(number)::value);
        const RecurrentStep<Vectors> step{
            cell,
            gates.load(rows.from_input),
            gates.load(rows.from_hidden),
            {hidden.load(rows.hidden_before), memory.load(rows.memory_before)}};
        const auto grads =
            step.gradients({hidden.load(rows.grad_hidden) + hidden.load(rows.grad_hidden_output),
                            memory.load(rows.grad_memory) + memory.load(rows.grad_memory_output)});
        gates.store(rows.grad_from_input, grads.from_input);
        if (cell == Cell::gru) gates.store(rows.grad_from_hidden, grads.from_hidden);
        hidden.store(rows.grad_hidden, grads.state.hidden);
        memory.store(rows.grad_memory, grads.state.memory);
      });
}

}  // namespace
}  // namespace lazuli::kernels
