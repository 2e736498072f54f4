// The steps of recurrent layers, on a few features at a time.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

/// A step is one long chain of instructions, so two vectors go through it side by side.
struct Pair {
  Vector low, high;
};

/// A pair for each gate, or only the first. The compiler drops those that nothing reads.
struct Gates {
  Pair at[4];
};

inline Pair operator+(const Pair& a, const Pair& b) { return {a.low + b.low, a.high + b.high}; }
inline Gates operator+(const Gates& a, const Gates& b) {
  return {a.at[0] + b.at[0], a.at[1] + b.at[1], a.at[2] + b.at[2], a.at[3] + b.at[3]};
}

inline Gates each(const auto& function, const auto&... x) {
  return {Pair{function(x.at[0].low...), function(x.at[0].high...)}};
}

inline Gates operator-(const Gates& a, const Gates& b) {
  return each([](Vector x, Vector y) { return x - y; }, a, b);
}
inline Gates operator-(int a, const Gates& b) {
  return each([a](Vector y) { return static_cast<float>(a) - y; }, b);
}
inline Gates operator*(const Gates& a, const Gates& b) {
  return each([](Vector x, Vector y) { return x * y; }, a, b);
}
inline Gates sigmoid(const Gates& a) {
  return each([](Vector x) { return 1.0F / (1.0F + exp(-x)); }, a);
}
inline Gates tanh(const Gates& a) {
  return each([](Vector x) { return tanh(x); }, a);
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
  static Gates where_positive(const Gates& a, const Gates& b) {
    return each([](Vector x, Vector y) { return x <= 0.0F ? Vector{} : y; }, a, b);
  }
};

/// Reads and writes the features from `at` on, of `Count` gates.
template <int Count, class Access>
struct Features {
  int64_t at, width;
  Access low, high;

  Gates load(const float* row) const {
    Gates x{};
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      x.at[i] = {low.load(row + i * width + at), high.load(row + i * width + at + lanes)};
      __builtin_prefetch(row + (Count + i) * width + at);  // for the next sequence
    }
    return x;
  }
  void store(float* row, const Gates& x) const {
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      low.store(row + i * width + at, x.at[i].low);
      high.store(row + i * width + at + lanes, x.at[i].high);
      __builtin_prefetch(row + (Count + i) * width + at);
    }
  }
};

/// Calls `visit(number of the cell, gates, hidden, memory)` with the Features of each pair.
template <class Visit>
[[gnu::always_inline]] inline void for_each_feature(Cell cell, int64_t width, const Visit& visit) {
  with_constant<4>(static_cast<int>(cell) + 1, [&](auto number) {
    constexpr auto kind = static_cast<Cell>(decltype(number)::value - 1);
    int64_t at = 0;
    const auto visit_pair = [&]<class Access>(Access low, Access high) {
      visit(Constant<static_cast<int>(kind)>(),
            Features<gate_count(kind), Access>{at, width, low, high},
            Features<1, Access>{at, width, low, high},
            Features<(kind == Cell::lstm ? 1 : 0), Access>{at, width, low, high});
    };
    for (; at + 2 * lanes <= width; at += 2 * lanes) visit_pair(Whole(), Whole());
    const auto left = static_cast<int>(width - at);
    if (left > lanes) {
      visit_pair(Part{lanes}, Part{left - lanes});
    } else if (left > 0) {
      visit_pair(Part{left}, Part{0});
    }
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
