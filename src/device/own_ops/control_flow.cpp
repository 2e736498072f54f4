// The ops for loops and branches, and their CPU kernels.
#include "device/own_ops/control_flow.h"

#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "run/executor.h"
#include "run/interpreter.h"
#include "run/interruption.h"
#include "trace/kernel.h"
#include "trace/risk.h"

namespace lazuli::device::control_flow {
namespace {

using Tensors = std::vector<at::Tensor>;
using Scalars = std::vector<c10::Scalar>;

trace::CellPtr cell_with(const at::Tensor& tensor, const trace::LayoutPtr& layout) {
  TORCH_CHECK(
      tensor.scalar_type() == layout->dtype && std::cmp_equal(tensor.nbytes(), layout->bytes),
      "A captured function got an operand of another type or size than it was made for.");
  const at::Tensor dense = tensor.contiguous();
  auto cell = c10::make_intrusive<trace::Cell>(layout, trace::Cell::State::ready, 0);
  cell->host =
      trace::borrow_host(dense.data_ptr(), layout->bytes, std::make_shared<at::Tensor>(dense));
  cell->shared = true;
  return cell;
}

Tensors call(const Function& function, const Tensors& parameters, const Scalars& scalars) {
  TORCH_CHECK(
      parameters.size() == function.parameters.size() && scalars.size() == function.keys.size(),
      "A captured function got other operands than it was made for.");
  std::vector<trace::Slot> slots(parameters.size());
  std::vector<trace::Slot*> pointers;
  for (size_t i = 0; i < parameters.size(); ++i) {
    slots[i].cell = cell_with(parameters[i], function.storages[function.parameters[i]]);
    pointers.push_back(&slots[i]);
  }
  std::vector<Literal> numbers(scalars.size());
  std::ranges::transform(scalars, numbers.begin(), trace::to_literal);
  trace::Unrolling unrolling(function, pointers, numbers);
  while (unrolling.advance()) run::interpret(*unrolling.make_node());
  Tensors outputs;
  for (const auto& [storage, sizes] : function.outputs) {
    trace::Cell& cell = *unrolling.slot(storage).cell;
    // A parameter that is passed on is copied, or each round would keep the one before it alive.
    outputs.push_back(trace::host_tensor(
        cell.shared ? trace::copy_on_host(cell.host) : run::on_host(cell), cell.layout->dtype,
        sizes, lower::dense_strides(sizes, hlo::range(std::ssize(sizes)))));
  }
  return outputs;
}

Tensors scan_on_cpu(at::TensorList given, c10::ArrayRef<c10::Scalar> numbers, int64_t id,
                    int64_t length, int64_t carried, c10::IntArrayRef scanned, bool reverse) {
  const Function& body = published(id);
  Tensors now = given.vec();
  Tensors stacks;
  for (const auto& [storage, sizes] : part(body.outputs, carried, body.outputs.size() - carried))
    stacks.push_back(at::empty(chain({length}, sizes), body.storages[storage]->dtype));
  run::LoopWatch watch;
  const bool can_start_over = std::ranges::none_of(
      body.steps, [](const Function::Step& step) { return is_collective(*step.signature); });
  for (int64_t done = 0; done < length; ++done) {
    if (can_start_over) watch.look(/*may_be_endless=*/false);
    const int64_t round = reverse ? length - 1 - done : done;
    for (const int64_t position : scanned) now.at(position) = given.at(position)[round];
    const Tensors results = call(body, now, in_round(body, numbers.vec(), round));
    std::ranges::copy(part(results, 0, std::min<size_t>(carried, now.size())), now.begin());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i][round].copy_(results[carried + i]);
  }
  return chain(part(now, 0, carried), stacks);
}

Tensors while_on_cpu(at::TensorList operands, c10::ArrayRef<c10::Scalar> numbers, int64_t test_id,
                     int64_t body_id, int64_t carried) {
  const auto [test, body] = share(test_id, body_id, operands.vec(), numbers.vec(), carried);
  Tensors now = part(operands.vec(), 0, carried);
  run::LoopWatch watch;
  for (int64_t round = 0;; ++round) {
    watch.look(/*may_be_endless=*/true);
    const auto run = [&](const auto& bound) {
      return call(bound.function, chain(now, bound.closure),
                  in_round(bound.function, bound.numbers, round));
    };
    if (!run(test).at(0).is_nonzero()) return now;
    now = run(body);
  }
}

Tensors cond_on_cpu(const at::Tensor& condition, at::TensorList operands,
                    c10::ArrayRef<c10::Scalar> numbers, int64_t true_id, int64_t false_id) {
  const auto branches = share(true_id, false_id, operands.vec(), numbers.vec(), 0);
  const auto& taken = branches[condition.is_nonzero() ? 0 : 1];
  return call(taken.function, taken.closure, taken.numbers);
}

}  // namespace

// The tag keeps the CPU kernels from being tried on dummy data, on which a loop might never end.
TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  const std::vector<at::Tag> tags{at::Tag::dynamic_output_shape};
  m.def(
      "scan(Tensor[] operands, Scalar[] numbers, int body, int length, int carried, int[] scanned, "
      "bool reverse) -> Tensor[]",
      tags);
  m.def(
      "while_loop(Tensor[] operands, Scalar[] numbers, int test, int body, int carried) -> "
      "Tensor[]",
      tags);
  m.def(
      "cond(Tensor condition, Tensor[] operands, Scalar[] numbers, int if_true, int if_false) -> "
      "Tensor[]",
      tags);
}

TORCH_LIBRARY_IMPL(lazuli, CPU, m) {
  m.impl("scan", scan_on_cpu);
  m.impl("while_loop", while_on_cpu);
  m.impl("cond", cond_on_cpu);
}

}  // namespace lazuli::device::control_flow
