// Loops and branches in StableHLO. Checks inside a region leave it among its results.
#include "compile/inlining.h"
#include "device/own_ops/control_flow.h"
#include "hlo/builder.h"
#include "hlo/control.h"
#include "hlo/movement.h"
#include "run/interruption.h"
#include "trace/op.h"

namespace lazuli::device::control_flow {
namespace {

using hlo::Ints;
using hlo::Value;
using hlo::Values;
using Checks = std::vector<lower::Check>;
using Region = std::function<Values(Checks&)>;

/// Whether a while loop in this program looks out for Ctrl-C, which is one more check.
bool loops_are_watched() { return hlo::Builder::current().stays_in_process(); }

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
  const auto start = values.end() - std::ssize(compile::report_of(checks));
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
      chain(start, compile::report_of(passing)),
      [&](Values state) {
        const Checks checks = take_report(passing, state);
        return unless_failed(condition(state), checks);
      },
      [&](Values state) {
        state.resize(start.size());
        Checks checks;
        const Values next = step(state, checks);
        return chain(next, compile::report_of(checks));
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
    Values next = compile::emit_function(body, now, in_round(body, numbers, round), checks);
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
    return compile::emit_function(bound.function, chain(part(now, 0, carried), bound.closure),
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
    return compile::emit_function(branches[i].function, branches[i].closure, branches[i].numbers,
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
    return chain(results, compile::report_of(chain(checks[0], checks[1])));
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
}  // namespace lazuli::device::control_flow
