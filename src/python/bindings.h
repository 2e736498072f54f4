#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

namespace lazuli::python {

namespace py = pybind11;

// Each adds one group of functions to `torch_xla._XLAC`. Whatever takes a device's lock has to
// release the GIL first.
void bind_bounded(py::module_& module);
void bind_compat(py::module_& module);
void bind_embedder(py::module_& module);
void bind_functions(py::module_& module);
void bind_graphs(py::module_& module);
void bind_hardware(py::module_& module);
void bind_metrics(py::module_& module);
void bind_profiler(py::module_& module);
void bind_rehearsals(py::module_& module);
void bind_report(py::module_& module);
void bind_runtime(py::module_& module);
void bind_sharding(py::module_& module);

}  // namespace lazuli::python
