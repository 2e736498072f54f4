// Loops and branches as single ops, whose bodies are published Functions. Each has a CPU kernel for
// the interpreter and a lowering. The operands are the bodies' parameters, one body after the
// other, and so are the numbers. All arrays are row-major, and no body writes to an operand.
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "hlo/builder.h"
#include "hlo/control.h"
#include "hlo/movement.h"
#include "run/inlining.h"
#include "run/interpreter.h"
#include "run/interruption.h"
#include "run/memory.h"
#include "trace/kernel.h"
#include "trace/op.h"

namespace lazuli::device {
namespace {

using hlo::Ints;
using hlo::Value;
using hlo::Values;
using trace::Function;
using trace::published;
using Checks = std::vector<lower::Check>;
using Tensors = std::vector<at::Tensor>;
using Scalars = std::vector<c10::Scalar>;

template <class T>
std::vector<T> part(const std::vector<T>& list, size_t first, size_t count) {
  TORCH_CHECK(first <= list.size() && count <= list.size() - first,
              "A captured function has too few operands.");
  return {list.begin() + first, list.begin() + first + count};
}

template <class T>
std::vector<T> chain(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A function with its share of an op's arguments, less the `carried` ones that come first.
template <class Array, class Number>
struct Bound {
  const Function& function;
  std::vector<Array> closure;
  std::vector<Number> numbers;
};

template <class Array, class Number>
auto share(int64_t first_id, int64_t second_id, const std::vector<Array>& operands,
           const std::vector<Number>& numbers, size_t carried) {
  const Function& first = published(first_id);
  const Function& second = published(second_id);
  const size_t split = first.parameters.size();
  return std::array<Bound<Array, Number>, 2>{
      {{first, part(operands, carried, split - carried), part(numbers, 0, first.keys.size())},
       {second, part(operands, split, second.parameters.size() - carried),
        part(numbers, first.keys.size(), second.keys.size())}}};
}

// Each round of a loop has random keys of its own. They are scrambled, so that round 1 of round 0
// differs from round 0 of round 1.
constexpr uint64_t scrambler = 0xbf58476d1ce4e5b9;

c10::Scalar key_of_round(const c10::Scalar& key, int64_t round) {
  const auto mixed =
      static_cast<int64_t>((static_cast<uint64_t>(key.toLong()) + round) * scrambler);
  return mixed ^ (mixed >> 32);
}

Value key_of_round(Value key, Value round) {
  const Value mixed = (cast(key, DType::s64) + round) * static_cast<int64_t>(scrambler);
  return mixed ^ (mixed >> 32);
}

template <class Number, class Round>
std::vector<Number> in_round(const Function& function, std::vector<Number> numbers, Round round) {
  for (size_t i = 0; i < std::min(numbers.size(), function.keys.size()); ++i) {
    if (function.keys[i] >= 0) numbers[i] = key_of_round(numbers[i], round);
  }
  return numbers;
}

// The CPU kernels.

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
  for (int64_t done = 0; done < length; ++done) {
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
    TORCH_CHECK(!watch.is_due(), run::LoopWatch::message);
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

// The lowerings. Checks inside a region leave it among its results.

using Region = std::function<Values(Checks&)>;

/// Whether a while loop in this program looks out for Ctrl-C, which is one more check.
bool loops_are_watched() { return hlo::Builder::current().calls_kernels(); }

bool calls_function(const Function& function) {
  return std::ranges::any_of(function.steps, [](const Function::Step& step) {
    return trace::calls_function(*step.signature);
  });
}

bool may_fail(const Function& function) {
  return function.may_fail() || (loops_are_watched() && calls_function(function));
}

/// The checks that `region` makes, all passing. It is emitted once more to find them.
Checks passing_checks(const Region& region) {
  Checks checks;
  hlo::region({}, [&](const Values&) { return region(checks); });
  for (lower::Check& check : checks) {
    check.failed = hlo::constant(0, check.failed.dtype());
    std::ranges::fill(check.details, hlo::constant(0, DType::s64));
  }
  return checks;
}

/// Takes the report of `checks` off the end of `values`.
Checks take_report(Checks checks, Values& values) {
  const auto start = values.end() - std::ssize(run::report_of(checks));
  auto next = start;
  for (lower::Check& check : checks) {
    check.failed = *next++;
    for (Value& detail : check.details) detail = *next++;
  }
  values.erase(start, values.end());
  return checks;
}

Value unless_failed(Value go_on, const Checks& checks) {
  for (const lower::Check& check : checks) go_on = go_on & ~cast(check.failed, DType::pred);
  return go_on;
}

void pass_on(const Checks& checks, Checks& outer = lower::Context::current().checks) {
  std::ranges::copy(checks, std::back_inserter(outer));
}

/// A loop that ends early, as the CPU's would, in the round in which a check fails.
Values checked_loop(const Values& start, bool may_fail,
                    const std::function<Value(const Values&)>& condition,
                    const std::function<Values(const Values&, Checks&)>& step,
                    Checks& outer = lower::Context::current().checks) {
  const Checks passing =
      may_fail ? passing_checks([&](Checks& checks) { return step(start, checks); }) : Checks();
  Values results = hlo::while_loop(
      chain(start, run::report_of(passing)),
      [&](Values state) {
        const Checks checks = take_report(passing, state);
        return unless_failed(condition(state), checks);
      },
      [&](Values state) {
        state.resize(start.size());
        Checks checks;
        const Values next = step(state, checks);
        return chain(next, run::report_of(checks));
      });
  pass_on(take_report(passing, results), outer);
  return results;
}

Values row_start(Value array, Value row) {
  Values starts(array.rank(), hlo::constant(0, DType::s64));
  starts.at(0) = row;
  return starts;
}

Value read_row(Value array, Value row) {
  hlo::Shape lengths = array.shape();
  lengths.at(0) = 1;
  return dynamic_slice(array, row_start(array, row), lengths);
}

Values lower_scan(const Values& operands, const Values& numbers, int64_t id, int64_t length,
                  int64_t carried, const Ints& scanned, bool reverse) {
  const Function& body = published(id);
  Values start = part(operands, 0, carried);
  for (const auto& [storage, sizes] : part(body.outputs, carried, body.outputs.size() - carried)) {
    start.push_back(hlo::full(hlo::shape_of(chain({length}, sizes)), 0,
                              body.storages[storage]->stored_type().dtype));
  }
  start.push_back(hlo::constant(0, DType::s64));
  const auto step = [&](const Values& state, Checks& checks) {
    const Value round = reverse ? length - 1 - state.back() : state.back();
    Values now = operands;
    std::copy_n(state.begin(), carried, now.begin());
    for (const int64_t position : scanned)
      now.at(position) = read_row(operands.at(position), round);
    Values next = run::emit_function(body, now, in_round(body, numbers, round), checks);
    for (size_t i = carried; i < next.size(); ++i)
      next[i] = dynamic_update_slice(state[i], unsqueeze(next[i], 0), row_start(state[i], round));
    return chain(next, {state.back() + 1});
  };
  Values results = checked_loop(
      start, may_fail(body), [&](const Values& state) { return state.back() < length; }, step);
  results.pop_back();
  return results;
}

Value truth_of(Value array) { return cast(reshape(array, {}), DType::pred); }

/// Enough rounds to hide the cost of a look for Ctrl-C, and few enough to heed it soon.
int64_t rounds_between_looks(const Function& test, const Function& body) {
  constexpr int64_t most_bytes = 64 << 20;
  constexpr int64_t most_rounds = 4096;
  if (calls_function(test) || calls_function(body)) return 1;
  int64_t bytes = 0;
  for (const Function* function : {&test, &body}) {
    for (const Function::Step& step : function->steps)
      bytes += std::min(step.signature->bytes_moved, most_bytes);
  }
  return std::clamp<int64_t>(most_bytes / (bytes + 1), 1, most_rounds);
}

// The state ends with the round and the test's answer, so that the test's checks can join it.
Values lower_while(const Values& operands, const Values& numbers, int64_t test_id, int64_t body_id,
                   int64_t carried) {
  const auto bounds = share(test_id, body_id, operands, numbers, carried);
  const auto& test = bounds[0];
  const auto& body = bounds[1];
  const auto emit = [&](const auto& bound, const Values& now, Value round, Checks& checks) {
    return run::emit_function(bound.function, chain(part(now, 0, carried), bound.closure),
                              in_round(bound.function, bound.numbers, round), checks);
  };
  const auto tested = [&](const Values& now, Value round, Checks& checks) {
    return chain(now, {round, truth_of(emit(test, now, round, checks).at(0))});
  };
  Checks first;
  Values start = tested(part(operands, 0, carried), hlo::constant(0, DType::s64), first);
  start.back() = unless_failed(start.back(), first);
  pass_on(first);
  const bool rounds_may_fail = may_fail(test.function) || may_fail(body.function);
  const auto goes_on = [&](const Values& state) { return state[carried + 1]; };
  const auto step = [&](const Values& state, Checks& checks) {
    const Value round = state[carried];
    return tested(emit(body, state, round, checks), round + 1, checks);
  };
  if (!loops_are_watched())
    return part(checked_loop(start, rounds_may_fail, goes_on, step), 0, carried);

  // The look stays out of the inner loop, which XLA can then still make one kernel of.
  const auto stretch = [&](const Values& state, Checks& checks) {
    const Value end = state[carried] + rounds_between_looks(test.function, body.function);
    const Values after = checked_loop(
        part(state, 0, start.size()), rounds_may_fail,
        [&](const Values& now) { return goes_on(now) & (now[carried] < end); }, step, checks);
    return chain(after, {run::emit_look(state.back(), goes_on(after), checks)});
  };
  return part(checked_loop(chain(start, {run::emit_loop_watch()}), true, goes_on, stretch), 0,
              carried);
}

Values lower_cond(Value condition, const Values& operands, const Values& numbers, int64_t true_id,
                  int64_t false_id) {
  const auto branches = share(true_id, false_id, operands, numbers, 0);
  const auto emit = [&](size_t i, Checks& checks) {
    return run::emit_function(branches[i].function, branches[i].closure, branches[i].numbers,
                              checks);
  };
  std::array<Checks, 2> passing;
  for (const size_t i : {0, 1}) {
    if (may_fail(branches[i].function))
      passing[i] = passing_checks([&](Checks& checks) { return emit(i, checks); });
  }
  const auto branch = [&](size_t i) {
    std::array<Checks, 2> checks = passing;
    checks[i].clear();
    const Values results = emit(i, checks[i]);
    return chain(results, run::report_of(chain(checks[0], checks[1])));
  };
  Values results =
      hlo::conditional(truth_of(condition), [&] { return branch(0); }, [&] { return branch(1); });
  pass_on(take_report(chain(passing[0], passing[1]), results));
  return results;
}

const lower::Register registered{
    {"lazuli::scan", lower_scan},
    {"lazuli::while_loop", lower_while},
    {"lazuli::cond", lower_cond},
};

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

}  // namespace lazuli::device
