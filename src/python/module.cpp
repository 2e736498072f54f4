#include "python/bindings.h"

PYBIND11_MODULE(_XLAC, module) {
  lazuli::python::bind_bounded(module);
  lazuli::python::bind_compat(module);
  lazuli::python::bind_embedder(module);
  lazuli::python::bind_functions(module);
  lazuli::python::bind_graphs(module);
  lazuli::python::bind_hardware(module);
  lazuli::python::bind_metrics(module);
  lazuli::python::bind_profiler(module);
  lazuli::python::bind_rehearsals(module);
  lazuli::python::bind_report(module);
  lazuli::python::bind_runtime(module);
  lazuli::python::bind_sharding(module);
}
