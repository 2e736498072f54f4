// Showing the pending graph, and the programs that it would become.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>
#include "compile/preferences.h"
#include "debug/dump.h"
#include "device/bounded/bounded.h"
#include "device/storage.h"
#include "python/bindings.h"
#include "run/runtime.h"
#include "trace/kernel.h"

namespace lazuli::python {
namespace {

using Tensors = std::vector<at::Tensor>;

/// The pending graph that computes the tensors, as `show` writes it.
std::string show_graph(Tensors tensors,
                       const std::function<std::string(const trace::Graph&)>& show) {
  const trace::PlainDispatch plain;
  const c10::DeviceIndex index =
      tensors.empty() ? device::current_index() : tensors[0].device().index();
  std::vector<trace::Slot*> slots;
  for (at::Tensor& tensor : tensors) {
    TORCH_CHECK(tensor.is_xla(), "Expected an xla tensor, but got one on ", tensor.device(), ".");
    TORCH_CHECK(tensor.device().index() == index, "The tensors have to be on one device.");
    if (!device::covers_storage(device::bounded::at_bounds(tensor))) tensor = tensor.clone();
    slots.push_back(&device::slot_of(tensor.storage()));
  }
  std::string shown;
  run::Runtime::of(index).inspect(slots, [&](const trace::Graph& graph) { shown = show(graph); });
  return shown;
}

std::string ir_of(Tensors tensors) { return show_graph(std::move(tensors), debug::ir_text); }
std::string dot_of(Tensors tensors) { return show_graph(std::move(tensors), debug::dot_text); }

std::string stablehlo_of(Tensors tensors) {
  return show_graph(std::move(tensors), [](const trace::Graph& graph) {
    return compile::generate(graph, compile::current_target().portable()).text;
  });
}

using Stages = std::vector<std::pair<std::string, std::string>>;

compile::Target target_named(const std::string& name) {
  using Kind = compile::Target::Kind;
  compile::Target target = compile::current_target().portable();
  if (name == "cuda") {
    target.kind = Kind::cuda;
    target.calls_cudnn_attention = true;
  } else if (name != "portable") {
    TORCH_CHECK_VALUE(name == "cpu" || name == "cpu without kernels", "There is no target ", name,
                      '.');
    target.kind = Kind::cpu;
    target.has_cpu_compiler = true;
    target.calls_kernels = name == "cpu";
  }
  return target;
}

/// The text, the flags that it is compiled with, and how it is spread.
auto program_for(Tensors tensors, const std::string& target_name) {
  const compile::Target target = target_named(target_name);
  compile::Source source;
  show_graph(std::move(tensors), [&](const trace::Graph& graph) {
    source = compile::generate(graph, target);
    return std::string();
  });
  return std::tuple(source.text, flags_for(target, source.barriers),
                    static_cast<int>(source.spread));
}

/// The name of each pass, and the program after it.
Stages stages_of(Tensors tensors, const std::string& target_name) {
  const compile::Target target = target_named(target_name);
  Stages stages;
  show_graph(std::move(tensors), [&](const trace::Graph& graph) {
    const auto note = [&](std::string_view name, hlo::Builder& program) {
      stages.emplace_back(name, program.print().text);
    };
    return compile::generate(graph, target, {}, note).text;
  });
  return stages;
}

}  // namespace

void bind_graphs(py::module_& module) {
  module.def("_get_xla_tensors_text", torch::wrap_pybind_function_no_gil(ir_of));
  module.def("_get_xla_tensors_dot", torch::wrap_pybind_function_no_gil(dot_of));
  module.def("_get_xla_tensors_hlo", torch::wrap_pybind_function_no_gil(stablehlo_of));
  module.def("_program_for", torch::wrap_pybind_function_no_gil(program_for));
  module.def("_stages_of", torch::wrap_pybind_function_no_gil(stages_of));
}

}  // namespace lazuli::python
