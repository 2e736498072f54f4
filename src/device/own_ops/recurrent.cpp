// LSTM, GRU and plain RNN layers as one loop each, where PyTorch would hand them over step by step.
// The products with the inputs, and the gradients of all weights, are single products outside it.
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>
#include <ATen/ops/sigmoid.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tanh.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/library.h>

#include "hlo/layers/recurrent_cell.h"

namespace lazuli::device {
namespace {

using at::Tensor;
using hlo::Cell;
using Tensors = std::vector<Tensor>;
using torch::autograd::AutogradContext;

struct Matrices {
  using Array = Tensor;

  static Tensors split(const Tensor& x, int64_t count) { return x.chunk(count, 1); }
  static Tensor join(const Tensors& parts) { return at::cat(parts, 1); }
  static Tensor where_positive(const Tensor& x, const Tensor& y) {
    return y.masked_fill(x <= 0, 0);
  }
};

using Step = hlo::RecurrentStep<Matrices>;

// The two ops, step by step. These are their CPU kernels; on `xla` they give second derivatives.

/// The hidden states, the memories and the products with `weight`, each [time, batch, features].
std::tuple<Tensor, Tensor, Tensor> recurrence(const Tensor& from_inputs, const Tensor& hidden,
                                              const Tensor& memory, const Tensor& weight,
                                              const Tensor& bias, int64_t cell) {
  Step::State state{hidden, memory};
  Tensors hiddens;
  Tensors memories;
  Tensors from_hiddens;
  for (const Tensor& from_input : from_inputs.unbind()) {
    from_hiddens.push_back(at::linear(state.hidden, weight, bias));
    state = Step{static_cast<Cell>(cell), from_input, from_hiddens.back(), state}.after();
    hiddens.push_back(state.hidden);
    memories.push_back(state.memory);
  }
  return {at::stack(hiddens), at::stack(memories), at::stack(from_hiddens)};
}

/// The gradients of `from_inputs`, of the products with `weight`, and of the first state.
std::tuple<Tensor, Tensor, Tensor, Tensor> recurrence_backward(
    const Tensor& grad_hiddens, const Tensor& grad_memories, const Tensor& from_inputs,
    const Tensor& from_hiddens, const Tensor& hiddens_before, const Tensor& memories_before,
    const Tensor& weight, int64_t cell) {
  const int64_t length = from_inputs.size(0);
  Step::State grad{at::zeros_like(grad_hiddens[0]), at::zeros_like(grad_memories[0])};
  Tensors grad_inputs(length);
  Tensors grad_products(length);
  for (int64_t time = length - 1; time >= 0; --time) {
    const Step step{static_cast<Cell>(cell),
                    from_inputs[time],
                    from_hiddens[time],
                    {hiddens_before[time], memories_before[time]}};
    const Step::Gradients grads =
        step.gradients({grad.hidden + grad_hiddens[time], grad.memory + grad_memories[time]});
    grad_inputs[time] = grads.from_input;
    grad_products[time] = grads.from_hidden;
    grad = {grads.from_hidden.mm(weight), grads.state.memory};
    if (grads.state.hidden.defined()) grad.hidden = grad.hidden + grads.state.hidden;
  }
  return {at::stack(grad_inputs), at::stack(grad_products), grad.hidden, grad.memory.contiguous()};
}

/// Records the op `name`, whose CPU kernel is `Kernel`.
template <auto& Kernel, class... Arguments>
auto record(const char* name, const Arguments&... arguments) {
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow(name, "")
                             .typed<std::remove_reference_t<decltype(Kernel)>>();
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return op.call(arguments...);
}

struct Recurrence : torch::autograd::Function<Recurrence> {
  static Tensors forward(AutogradContext* context, const Tensor& from_inputs, const Tensor& hidden,
                         const Tensor& memory, const Tensor& weight, const Tensor& bias,
                         int64_t cell) {
    const auto [hiddens, memories, from_hiddens] =
        record<recurrence>("lazuli::recurrence", from_inputs, hidden, memory, weight, bias, cell);
    context->save_for_backward(
        {from_inputs, hidden, memory, weight, bias, hiddens, memories, from_hiddens});
    context->saved_data["cell"] = cell;
    return {hiddens, memories};
  }

  static Tensors backward(AutogradContext* context, const Tensors& grads) {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastXLA);
    const Tensors saved = context->get_saved_variables();
    const int64_t cell = context->saved_data["cell"].toInt();
    const auto& [from_inputs, weight, bias] = std::tie(saved[0], saved[3], saved[4]);
    const auto before = [](const Tensor& first, const Tensor& all) {
      return at::cat({first.unsqueeze(0), all.slice(0, 0, -1)});
    };
    const Tensor hiddens = before(saved[1], saved[5]);
    const Tensor memories = before(saved[2], saved[6]);
    // Autograd and vmap can only follow ordinary ops.
    const bool stepwise = at::GradMode::is_enabled() || at::areAnyTensorSubclassLike(grads);
    const auto [grad_inputs, grad_products, grad_hidden, grad_memory] =
        stepwise
            ? recurrence_backward(grads[0], grads[1], from_inputs,
                                  at::linear(hiddens, weight, bias), hiddens, memories, weight,
                                  cell)
            : record<recurrence_backward>("lazuli::recurrence_backward", grads[0], grads[1],
                                          from_inputs, saved[7], hiddens, memories, weight, cell);
    const Tensor rows = grad_products.flatten(0, 1);
    return {grad_inputs, grad_hidden, grad_memory, rows.t().mm(hiddens.flatten(0, 1)),
            rows.sum(0), Tensor()};
  }
};

struct Network {
  Cell cell;
  at::TensorList parameters;  // for each layer and direction: two weights, then two biases or none
  bool has_biases;
  int64_t layers;
  double dropout;
  bool training, bidirectional, batch_first;

  int64_t directions() const { return bidirectional ? 2 : 1; }
  int64_t parameters_per_loop() const { return has_biases ? 4 : 2; }
};

/// Other calls go to PyTorch's own loop: faulty ones, which it explains, LSTMs with projections,
/// and those under a transform, which needs to see ordinary ops.
bool runs_whole(const Network& network, const Tensor& input, at::TensorList state) {
  const int64_t loops = network.layers * network.directions();
  if (input.dim() != 3 || loops < 1 || state.size() != (network.cell == Cell::lstm ? 2 : 1) ||
      state[0].dim() != 3 ||
      std::ssize(network.parameters) != loops * network.parameters_per_loop()) {
    return false;
  }
  const bool mixes_types = !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastXLA);
  const auto is_plain = [&](const Tensor& x, at::IntArrayRef sizes) {
    return !at::isTensorSubclassLike(x) && !x._fw_grad(0).defined() && x.is_xla() &&
           x.sizes() == sizes && x.numel() > 0 && x.is_floating_point() &&
           (mixes_types || x.scalar_type() == input.scalar_type());
  };
  const int64_t width = state[0].size(2);
  const int64_t gates = width * gate_count(network.cell);
  bool plain = is_plain(input, input.sizes());
  for (const Tensor& part : state) {
    plain = plain && is_plain(part, {loops, input.size(network.batch_first ? 0 : 1), width});
  }
  for (int64_t loop = 0; plain && loop < loops; ++loop) {
    const at::TensorList own = network.parameters.slice(loop * network.parameters_per_loop());
    const int64_t features =
        loop < network.directions() ? input.size(2) : width * network.directions();
    plain = is_plain(own[0], {gates, features}) && is_plain(own[1], {gates, width}) &&
            (!network.has_biases || (is_plain(own[2], {gates}) && is_plain(own[3], {gates})));
  }
  return plain;
}

/// One layer in one direction: all hidden states, and the last state.
std::pair<Tensor, Step::State> run_loop(const Network& network, int64_t loop, const Tensor& input,
                                        const Step::State& first) {
  const at::TensorList own = network.parameters.slice(loop * network.parameters_per_loop());
  const bool reversed = loop % network.directions() == 1;
  // Only a GRU tells its two biases apart. For the others, the loop adds both, which saves a pass.
  const bool biases_differ = network.has_biases && network.cell == Cell::gru;
  const Tensor from_inputs =
      at::linear(reversed ? input.flip(0) : input, own[0], biases_differ ? own[2] : Tensor());
  // Under autocast, the CPU's GRU keeps the type of its state, and the others take the product's.
  const at::ScalarType dtype = network.cell == Cell::gru ? promoteTypes(first.hidden.scalar_type(),
                                                                        from_inputs.scalar_type())
                                                         : from_inputs.scalar_type();
  const auto wide = [&](const Tensor& x) { return x.to(promoteTypes(dtype, at::kFloat)); };
  Tensor bias = wide(network.has_biases ? own[3] : own[1].new_zeros({own[1].size(0)}));
  if (network.has_biases && !biases_differ) bias = bias + wide(own[2]);
  const Tensors all = Recurrence::apply(wide(from_inputs), wide(first.hidden), wide(first.memory),
                                        wide(own[1]), bias, static_cast<int64_t>(network.cell));
  const Tensor hiddens = all[0].to(dtype);
  return {reversed ? hiddens.flip(0) : hiddens, {hiddens[-1], all[1][-1].to(dtype)}};
}

/// The output, and the last hidden states and memories.
std::tuple<Tensor, Tensor, Tensor> run(const Network& network, const Tensor& input,
                                       at::TensorList state) {
  const Tensor memory = network.cell == Cell::lstm
                            ? state[1]
                            : state[0].new_zeros({state[0].size(0), state[0].size(1), 0});
  Tensor x = network.batch_first ? input.transpose(0, 1) : input;
  Tensors hiddens;
  Tensors memories;
  for (int64_t layer = 0; layer < network.layers; ++layer) {
    if (layer > 0 && network.training && network.dropout != 0) {
      x = at::dropout(x, network.dropout, true);
    }
    Tensors outputs;
    for (int64_t direction = 0; direction < network.directions(); ++direction) {
      const int64_t loop = layer * network.directions() + direction;
      const auto [output, last] = run_loop(network, loop, x, {state[0][loop], memory[loop]});
      outputs.push_back(output);
      hiddens.push_back(last.hidden);
      memories.push_back(last.memory);
    }
    x = at::cat(outputs, 2);  // a copy even of one, as the caller may write to it
  }
  return {network.batch_first ? x.transpose(0, 1) : x, at::stack(hiddens), at::stack(memories)};
}

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, at::TensorList state,
                                        at::TensorList parameters, bool has_biases, int64_t layers,
                                        double dropout, bool training, bool bidirectional,
                                        bool batch_first) {
  const Network network{Cell::lstm, parameters, has_biases,    layers,
                        dropout,    training,   bidirectional, batch_first};
  if (runs_whole(network, input, state)) return run(network, input, state);
  return at::native::lstm(input, state, parameters, has_biases, layers, dropout, training,
                          bidirectional, batch_first);
}

using Layer = std::tuple<Tensor, Tensor>(const Tensor&, const Tensor&, at::TensorList, bool,
                                         int64_t, double, bool, bool, bool);

template <Cell Kind, Layer* Stepwise>
std::tuple<Tensor, Tensor> without_memory(const Tensor& input, const Tensor& hidden,
                                          at::TensorList parameters, bool has_biases,
                                          int64_t layers, double dropout, bool training,
                                          bool bidirectional, bool batch_first) {
  const Network network{Kind,    parameters, has_biases,    layers,
                        dropout, training,   bidirectional, batch_first};
  if (!runs_whole(network, input, hidden)) {
    return Stepwise(input, hidden, parameters, has_biases, layers, dropout, training, bidirectional,
                    batch_first);
  }
  const auto [output, last, no_memory] = run(network, input, hidden);
  return {output, last};
}

void register_layers(torch::Library& library) {
  library.impl("lstm.input", lstm);
  library.impl("gru.input", without_memory<Cell::gru, at::native::gru>);
  library.impl("rnn_tanh.input", without_memory<Cell::tanh, at::native::rnn_tanh>);
  library.impl("rnn_relu.input", without_memory<Cell::relu, at::native::rnn_relu>);
}

TORCH_LIBRARY_FRAGMENT(lazuli, library) {
  library.def(
      "recurrence(Tensor from_inputs, Tensor hidden, Tensor memory, Tensor weight, Tensor bias, "
      "int cell) -> (Tensor, Tensor, Tensor)");
  library.def(
      "recurrence_backward(Tensor grad_hiddens, Tensor grad_memories, Tensor from_inputs, "
      "Tensor from_hiddens, Tensor hiddens_before, Tensor memories_before, Tensor weight, "
      "int cell) -> (Tensor, Tensor, Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(lazuli, CPU, library) {
  library.impl("recurrence", recurrence);
  library.impl("recurrence_backward", recurrence_backward);
}

TORCH_LIBRARY_IMPL(aten, XLA, library) { register_layers(library); }
TORCH_LIBRARY_IMPL(aten, AutogradXLA, library) { register_layers(library); }

}  // namespace
}  // namespace lazuli::device
