// The figures of a report.
#include <torch/csrc/Exceptions.h>

#include "python/bindings.h"
#include "run/accounts.h"

namespace lazuli::python {
namespace {

namespace accounts = run::accounts;

py::dict finish() {
  using namespace py::literals;  // NOLINT(google-build-using-namespace)
  const accounts::Figures figures = accounts::finish();
  py::list calls;
  py::list stops;
  py::dict graphs;
  for (const accounts::Calls& each : figures.calls) {
    calls.append(py::make_tuple(each.op, each.description, each.location,
                                static_cast<int>(each.way), each.count, each.seconds, each.bytes,
                                each.multiply_adds));
  }
  for (const accounts::Stop& each : figures.stops) {
    stops.append(py::make_tuple(each.cause == run::Cause::sync, each.op, each.location, each.count,
                                each.seconds, each.ends));
  }
  for (size_t i = 0; i < figures.graphs.size(); ++i)
    graphs[py::str(describe(static_cast<run::Standing>(i)))] = figures.graphs[i];
  return py::dict("seconds"_a = figures.seconds, "first_op"_a = figures.first_op,
                  "ops"_a = figures.ops, "slice_seconds"_a = figures.slice_seconds,
                  "slices"_a = figures.slices, "calls"_a = calls, "stops"_a = stops,
                  "graphs"_a = graphs);
}

}  // namespace

void bind_report(py::module_& module) {
  module.def("_start_accounts", torch::wrap_pybind_function(accounts::start));
  module.def("_finish_accounts", finish);
}

}  // namespace lazuli::python
