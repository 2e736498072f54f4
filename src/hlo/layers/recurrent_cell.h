// One step of a recurrent layer, and its gradient. The formulas serve the expansion and both
// kernels of lazuli::recurrence, so they are written over any array type with +, -, *, sigmoid and
// tanh. `Arrays` supplies the rest:
//
//   Array                     the type, for matrices [batch, features]
//   split(x, n), join(parts)  along the features
//   where_positive(x, y)      y, but 0 where x <= 0
#pragma once

#include <cstdint>

namespace lazuli::hlo {

enum class Cell : uint8_t { lstm, gru, tanh, relu };

/// How many times the hidden size the rows of a cell's weights are.
constexpr int64_t gate_count(Cell cell) {
  if (cell == Cell::lstm) return 4;
  return cell == Cell::gru ? 3 : 1;
}

template <class Arrays>
struct RecurrentStep {
  using Array = typename Arrays::Array;

  /// Only an LSTM has a memory; that of other cells has no features.
  struct State {
    Array hidden, memory;
  };

  struct Gradients {
    Array from_input, from_hidden;
    State state;  // without what flows back through `from_hidden`
  };

  Cell cell;
  Array from_input, from_hidden;  // the products with the weights, biases included
  State before;

  State after() const {
    if (cell == Cell::lstm) {
      const Lstm gates = lstm();
      return {gates.output * tanh(gates.memory), gates.memory};
    }
    if (cell == Cell::gru) {
      const Gru gates = gru();
      return {gates.fresh + gates.keep * (before.hidden - gates.fresh), before.memory};
    }
    const Array sum = from_input + from_hidden;
    return {cell == Cell::tanh ? tanh(sum) : Arrays::where_positive(sum, sum), before.memory};
  }

  /// `grad` is the gradient of `after()`. Only a GRU has one for `state.hidden`.
  Gradients gradients(const State& grad) const {
    if (cell == Cell::lstm) return lstm_gradients(grad);
    if (cell == Cell::gru) return gru_gradients(grad);
    const Array hidden = after().hidden;
    const Array sum = cell == Cell::tanh ? through_tanh(grad.hidden, hidden)
                                         : Arrays::where_positive(hidden, grad.hidden);
    return {sum, sum, {{}, grad.memory}};
  }

 private:
  struct Lstm {
    Array input, forget, fresh, output, memory;
  };
  struct Gru {
    Array reset, keep, recalled, fresh;
  };

  static Array through_sigmoid(const Array& grad, const Array& y) { return grad * y * (1 - y); }
  static Array through_tanh(const Array& grad, const Array& y) { return grad * (1 - y * y); }

  Lstm lstm() const {
    const auto sums = Arrays::split(from_input + from_hidden, 4);
    Lstm gates{sigmoid(sums[0]), sigmoid(sums[1]), tanh(sums[2]), sigmoid(sums[3]), {}};
    gates.memory = gates.forget * before.memory + gates.input * gates.fresh;
    return gates;
  }

  Gru gru() const {
    const auto x = Arrays::split(from_input, 3);
    const auto h = Arrays::split(from_hidden, 3);
    const Array reset = sigmoid(x[0] + h[0]);
    return {reset, sigmoid(x[1] + h[1]), h[2], tanh(x[2] + reset * h[2])};
  }

  Gradients lstm_gradients(const State& grad) const {
    const Lstm gates = lstm();
    const Array shown = tanh(gates.memory);
    const Array memory = grad.memory + through_tanh(grad.hidden * gates.output, shown);
    const Array sums = Arrays::join({through_sigmoid(memory * gates.fresh, gates.input),
                                     through_sigmoid(memory * before.memory, gates.forget),
                                     through_tanh(memory * gates.input, gates.fresh),
                                     through_sigmoid(grad.hidden * shown, gates.output)});
    return {sums, sums, {{}, memory * gates.forget}};
  }

  Gradients gru_gradients(const State& grad) const {
    const Gru gates = gru();
    const Array fresh = through_tanh(grad.hidden * (1 - gates.keep), gates.fresh);
    const Array reset = through_sigmoid(fresh * gates.recalled, gates.reset);
    const Array keep = through_sigmoid(grad.hidden * (before.hidden - gates.fresh), gates.keep);
    return {Arrays::join({reset, keep, fresh}),
            Arrays::join({reset, keep, fresh * gates.reset}),
            {grad.hidden * gates.keep, grad.memory}};
  }
};

}  // namespace lazuli::hlo
