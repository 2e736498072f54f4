#include "run/exported.h"

#include "compile/backend.h"
#include "compile/embedder.h"
#include "compile/inlining.h"
#include "compile/narrowing.h"
#include "compile/preferences.h"
#include "hlo/movement.h"
#include "run/executor.h"
#include "run/runtime.h"
#include "trace/description.h"
#include "trace/infer.h"

namespace lazuli::run {

using namespace compile;  // NOLINT(google-build-using-namespace)
using hlo::Values;
using trace::Cell;

namespace {

/// Some lowerings leave a call to the CPU kernel only because that is faster.
trace::SignaturePtr without_host(const trace::Function::Step& step) {
  const trace::Signature& known = *step.signature;
  if (known.route == trace::Signature::Route::lowered) return step.signature;
  auto signature = c10::make_intrusive<trace::Signature>(known);
  signature->results.clear();
  signature->written_operands.clear();
  signature->writes.clear();
  infer(*signature, {.offsets = step.offsets});
  const auto is_same = [](const trace::LayoutPtr& a, const trace::LayoutPtr& b) {
    return a && b ? a->hash == b->hash : a == b;
  };
  if (signature->route != trace::Signature::Route::lowered ||
      !std::ranges::equal(signature->results, known.results, is_same)) {
    throw NotCapturable(text("calls ", describe(known), ", which has no lowering"));
  }
  return signature;
}

}  // namespace

Source generate_standalone(const Captured& captured) {
  trace::Function function = *captured.function;
  for (trace::Function::Step& step : function.steps) step.signature = without_host(step);
  hlo::Builder builder;
  Values parameters;
  for (const int32_t storage : function.parameters)
    parameters.push_back(builder.parameter(function.storages[storage]->stored_type()));
  const int64_t key_count = std::ssize(captured.generators);
  const hlo::Value keys =
      key_count > 0 ? builder.parameter({DType::s64, {key_count}}) : hlo::Value();
  Values numbers;
  for (size_t i = 0; i < captured.numbers.size(); ++i) {
    numbers.push_back(function.keys[i] >= 0 ? take(keys, 0, function.keys[i])
                                            : hlo::weak_constant(captured.numbers[i]));
  }

  std::vector<lower::Check> checks;
  Values results = emit_function(function, parameters, numbers, checks);
  Interface interface;
  for (const lower::Check& check : checks) {
    if (check.failed.dtype() != DType::pred)
      throw NotCapturable("has a loop or a branch with an op that has no lowering");
    const auto details = static_cast<int32_t>(check.details.size());
    interface.checks.push_back({.position = interface.report_length,
                                .detail_count = details,
                                .raises = check.raises,
                                .message = check.message});
    interface.report_length += 1 + details;
  }
  Values report = report_of(checks);
  for (hlo::Value& entry : report) entry = cast(entry, DType::s64);
  if (!report.empty()) results.push_back(stack(report, 0));
  builder.set_results(std::move(results));
  const Target here = current_target();
  Target target = here.portable();
  target.has_cpu_compiler = here.has_cpu_compiler;  // it is likely to be loaded where it was made
  run_passes(builder, target);
  return {builder.print().text, std::move(interface)};
}

std::vector<trace::CellPtr> StandaloneProgram::run(
    int device, const std::vector<trace::Slot*>& arguments,
    const std::vector<trace::LayoutPtr>& results) const {
  TORCH_CHECK(!narrows_floats(),
              "An exported program has fixed types, so it cannot run under XLA_USE_BF16, "
              "XLA_USE_F16 or XLA_DOWNCAST_BF16.");
  Runtime& runtime = Runtime::of(device);
  PJRT_Device* const place = Backend::get().device(device);
  const Target target = current_target();
  Compilation compilation = find_program(key_, target);
  if (!compilation.valid()) {
    const bool has_barriers = text_.find("optimization_barrier") != std::string::npos;
    compilation = start_compilation(
        key_, target, {text_, {}, has_barriers ? Barriers::anywhere : Barriers::none});
  }
  wait_for_compilation(compilation, std::ranges::count(text_, '\n'));

  runtime.sync();
  runtime.wait();
  std::vector<trace::CellPtr> inputs;  // which keeps them from being donated meanwhile
  std::vector<PJRT_Buffer*> buffers;
  {
    const Runtime::Lock lock = runtime.lock();
    for (const trace::Slot* slot : arguments) {
      trace::CellPtr cell = slot->cell;
      if (cell->state == Cell::State::failed) runtime.raise(lock, *cell);
      TORCH_CHECK(cell->state != Cell::State::pending, "Another thread is writing to an argument.");
      if (cell->state == Cell::State::blank) {
        cell = c10::make_intrusive<Cell>(cell->layout, Cell::State::ready, cell->born);
        cell->host = on_host(*slot->cell);
      }
      buffers.push_back(on_device(*cell, device).raw());
      inputs.push_back(std::move(cell));
    }
  }

  const Clock::time_point start = Clock::now();
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> ended = promise->get_future();
  std::vector<pjrt::BufferPtr> outputs = compilation.get()->executable->launch(
      {&place, 1}, buffers, {}, results.size(), [promise](const std::exception_ptr& error) {
        error ? promise->set_exception(error) : promise->set_value();
      });
  wait_for(ended);
  ended.get();
  Metric::named("ExecuteTime").add_span(start);

  std::vector<trace::CellPtr> cells;
  for (size_t i = 0; i < results.size(); ++i) {
    cells.push_back(c10::make_intrusive<Cell>(results[i], Cell::State::ready, trace::tick()));
    cells.back()->buffer = std::move(outputs[i]);
    charge(*cells.back(), Ledger::of(device));
  }
  return cells;
}

}  // namespace lazuli::run
