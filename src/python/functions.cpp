// Captured functions: what torch.compile, the loops and export are built on.
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "device/replay.h"
#include "device/storage.h"
#include "python/bindings.h"
#include "run/exported.h"
#include "run/runtime.h"
#include "trace/kernel.h"

namespace lazuli::python {
namespace {

using device::Tensors;
using run::Captured;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

/// A Capture that ends when it is told to, not when Python lets go of it.
class OpenCapture {
 public:
  OpenCapture(int device, const Tensors& arguments)
      : capture_(std::in_place, static_cast<c10::DeviceIndex>(device), arguments) {}

  run::Capture& get() {
    TORCH_CHECK(capture_, "The capture has ended.");
    return *capture_;
  }
  void close() { capture_.reset(); }

 private:
  std::optional<run::Capture> capture_;
};

trace::LayoutPtr row_major(c10::ScalarType dtype, const hlo::Ints& sizes) {
  return trace::dense_layout(dtype, sizes,
                             lower::dense_strides(sizes, hlo::range(std::ssize(sizes))));
}

/// A contiguous tensor with the cell's memory, and a storage of its own.
at::Tensor as_stored(const trace::CellPtr& cell, c10::DeviceIndex index) {
  at::Tensor tensor = device::make_tensor(device::make_data(cell, index));
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous(hlo::fixed(cell->layout->stored_type().shape));
  return tensor;
}

/// The values, before any write, of the parameters that are no arguments.
Tensors closure_of(const Captured& captured) {
  Tensors tensors;
  const run::Runtime::Lock lock = run::Runtime::of(captured.device).lock();
  for (const Captured::Parameter& parameter : captured.parameters) {
    if (parameter.role != Captured::Role::argument)
      tensors.push_back(as_stored(parameter.cell, captured.device));
  }
  return tensors;
}

bool writes_closure(const Captured& captured) {
  return std::ranges::any_of(captured.parameters, [](const Captured::Parameter& parameter) {
    return parameter.role == Captured::Role::closure && parameter.written;
  });
}

std::vector<c10::Scalar> numbers_of(const Captured& captured) {
  std::vector<c10::Scalar> numbers(captured.numbers.size());
  std::ranges::transform(captured.numbers, numbers.begin(), trace::to_scalar);
  return numbers;
}

/// The text, and each check's number of details, kind of exception and message.
auto standalone(const Captured& captured) {
  compile::Source source = run::generate_standalone(captured);
  std::vector<std::tuple<int, int, std::string>> checks;
  for (const compile::CheckSite& site : source.interface.checks)
    checks.emplace_back(site.detail_count, static_cast<int>(site.raises), site.message);
  return std::pair(std::move(source.text), std::move(checks));
}

/// The function's number, as an `int` that keeps the function alive.
py::object publish(const Captured& captured) {
  static const py::handle holding_int =
      py::type::of(py::type::of(py::int_()))("_FunctionId",
                                             py::make_tuple(py::type::of(py::int_())), py::dict())
          .release();
  py::object id = holding_int(trace::id_of(*captured.function));
  id.attr("function") =
      py::capsule(new trace::FunctionPtr(trace::publish(captured.function)),
                  [](void* held) { delete static_cast<trace::FunctionPtr*>(held); });
  return id;
}

run::Runtime::Lock lock_for(const at::Tensor& tensor) {
  TORCH_CHECK(tensor.is_xla(), "Expected an xla tensor, but got one on ", tensor.device(), ".");
  return run::Runtime::of(tensor.device().index()).lock();
}

uintptr_t value_id(const at::Tensor& tensor) {
  const run::Runtime::Lock lock = lock_for(tensor);
  return reinterpret_cast<uintptr_t>(device::slot_of(tensor.storage()).cell.get());
}

/// Whether the tensor is contiguous, and its storage holds just it, as elements of its type.
bool is_whole(const at::Tensor& tensor) {
  if (!tensor.is_xla() || !tensor.is_contiguous() || !device::covers_storage(tensor)) return false;
  const run::Runtime::Lock lock = lock_for(tensor);
  return device::slot_of(tensor.storage()).cell->layout->dtype == tensor.scalar_type();
}

Tensors run_standalone(const run::StandaloneProgram& program, int index, const Tensors& arguments,
                       const std::vector<std::pair<c10::ScalarType, hlo::Ints>>& types) {
  std::vector<trace::Slot*> slots;
  for (const at::Tensor& argument : arguments)
    slots.push_back(&device::slot_of(argument.storage()));
  std::vector<trace::LayoutPtr> layouts;
  for (const auto& [dtype, sizes] : types) layouts.push_back(row_major(dtype, sizes));
  Tensors results;
  for (const trace::CellPtr& cell : program.run(index, slots, layouts))
    results.push_back(as_stored(cell, static_cast<c10::DeviceIndex>(index)));
  return results;
}

/// Gives PyTorch's errors their Python types, and lets NotCapturable keep its own.
void translate(std::exception_ptr error) {  // NOLINT(performance-unnecessary-value-param)
  try {
    std::rethrow_exception(error);
  } catch (const c10::Error&) {
    torch::translate_exception_to_python(error);
  }
}

}  // namespace

void bind_functions(py::module_& module) {
  py::register_local_exception_translator(translate);
  py::register_local_exception<run::NotCapturable>(module, "_NotCapturable", PyExc_RuntimeError);

  py::class_<Captured>(module, "_Captured")
      .def("publish", publish)
      .def("closure", closure_of, WithoutGil())
      .def("writes_closure", writes_closure)
      .def("numbers", numbers_of)
      .def("key_count", [](const Captured& self) { return self.generators.size(); })
      .def("standalone", standalone, WithoutGil());

  py::class_<OpenCapture>(module, "_Capture")
      .def(py::init([](int device, const Tensors& arguments) {
        const py::gil_scoped_release released;
        return std::make_unique<OpenCapture>(device, arguments);
      }))
      .def("close", &OpenCapture::close, WithoutGil())
      .def("refusal", [](OpenCapture& self) { return self.get().refusal(); })
      .def(
          "owns",
          [](OpenCapture& self, const at::Tensor& tensor) { return self.get().owns(tensor); },
          WithoutGil())
      .def(
          "has_written",
          [](OpenCapture& self, const at::Tensor& tensor) {
            return self.get().has_written(tensor);
          },
          WithoutGil())
      .def(
          "finish",
          [](OpenCapture& self, const Tensors& outputs) { return self.get().finish(outputs); },
          WithoutGil());

  py::class_<device::Replay>(module, "_Replay")
      .def(py::init([](OpenCapture& capture, const Tensors& arguments, const Tensors& outputs) {
        const py::gil_scoped_release released;
        return std::make_unique<device::Replay>(capture.get(), arguments, outputs);
      }))
      .def("__call__", &device::Replay::operator(), WithoutGil());

  py::class_<run::StandaloneProgram>(module, "_StandaloneProgram")
      .def(py::init<std::string>())
      .def("run", run_standalone, WithoutGil());

  module.def("_value_id", value_id, WithoutGil());
  module.def("_is_capturing", [] { return run::Capture::current() != nullptr; });
  module.def("_is_whole", is_whole, WithoutGil());
  module.def(
      "_form_of",
      [](const Tensors& arguments, bool with_offsets) {
        const Hash form = device::form_of(arguments, with_offsets);
        return std::pair(form.low(), form.high());
      },
      WithoutGil());
}

}  // namespace lazuli::python
