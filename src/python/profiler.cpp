#include <ATen/ThreadLocalState.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include <thread>

#include "base/timeline.h"
#include "python/bindings.h"

namespace lazuli::python {
namespace {

/// A name, and a start and an end in nanoseconds since the epoch.
using Span = std::tuple<std::string, int64_t, int64_t>;

std::vector<Span> stop_listening(size_t ticket) {
  const auto shift =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  const auto nanoseconds = [&](Clock::time_point time) {
    return std::chrono::nanoseconds(time.time_since_epoch() + shift).count();
  };
  std::vector<Span> spans;
  for (timeline::Span& span : timeline::stop_listening(ticket))
    spans.emplace_back(std::move(span.metric), nanoseconds(span.start), nanoseconds(span.end));
  return spans;
}

/// The profiler has a row for each thread, and spans in one row have to nest, so these come from a
/// thread of their own.
void add_row_to_torch_profiler(const std::vector<Span>& spans) {
  std::thread([&, state = at::ThreadLocalState()] {
    const at::ThreadLocalStateGuard as_the_caller(state);
    for (const auto& [name, start, end] : spans) {
      torch::autograd::profiler::reportBackendEventToActiveKinetoProfiler(
          start / 1000, end / 1000, -1, at::RecordScope::USER_SCOPE, name, "xla");
    }
  }).join();
}

}  // namespace

void bind_profiler(py::module_& module) {
  module.def("_listen_to_spans", timeline::listen);
  module.def("_stop_listening_to_spans", stop_listening);
  module.def("_add_row_to_torch_profiler", add_row_to_torch_profiler,
             py::call_guard<py::gil_scoped_release>());
}

}  // namespace lazuli::python
