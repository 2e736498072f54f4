#include "compile/embedder.h"

#include <algorithm>
#include <unordered_set>

#include <torch/csrc/utils/pybind.h>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include "python/bindings.h"
#include "run/interruption.h"

namespace lazuli::python {
namespace {

struct Frame {
  std::string function, file;
  int line = 0;

  std::string describe() const { return text(function, '@', file, ':', line); }
};

std::string printable(PyObject* string) {
  return py::reinterpret_steal<py::bytes>(
      PyUnicode_AsEncodedString(string, "utf-8", "backslashreplace"));
}

/// Innermost first, until `visit` returns false.
template <class Visit>
void walk_frames(Visit visit) {
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* code = PyFrame_GetCode(raw);
    const auto owner = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(code));
    if (!visit(Frame{printable(code->co_name), printable(code->co_filename),
                     PyFrame_GetLineNumber(raw)}))
      return;
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
}

std::vector<std::string> frames() {
  const py::gil_scoped_acquire gil;
  std::vector<std::string> all;
  walk_frames([&](const Frame& frame) {
    all.push_back(frame.describe());
    return true;
  });
  return all;
}

const std::string* user_location(const std::vector<std::string>& library_folders) {
  const py::gil_scoped_acquire gil;
  static auto& known = *new std::unordered_set<std::string>;
  const std::string* location = nullptr;
  walk_frames([&](const Frame& frame) {
    if (std::ranges::any_of(library_folders, [&](const std::string& folder) {
          return frame.file.starts_with(folder);
        }))
      return true;
    location = &*known.insert(frame.describe()).first;
    return false;
  });
  return location;
}

void check_interrupt(unsigned long main_thread) {
  if (PyThread_get_thread_ident() != main_thread) return;  // only that one runs signal handlers
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return;
  run::note_interruption();
  throw py::error_already_set();
}

/// The plugin's threads use the store while Python's lock may be held, so they go straight to C++.
pjrt::KeyValues key_values_in(const c10::intrusive_ptr<c10d::Store>& store) {
  return {
      .find =
          [store](const std::string& key) {
            return store->check({key}) ? std::optional(store->get_to_str(key)) : std::nullopt;
          },
      .put = [store](const std::string& key, const std::string& value) { store->set(key, value); }};
}

compile::PluginChoice choice_of(const py::object& choice) {
  compile::PluginChoice plugin{
      choice.attr("library_path").cast<std::string>(), choice.attr("options").cast<pjrt::Options>(),
      choice.attr("flags").cast<pjrt::Options>(), choice.attr("is_own_cpu").cast<bool>(),
      choice.attr("libraries").cast<std::string>()};
  if (const py::object store = choice.attr("store"); !store.is_none())
    plugin.store = key_values_in(store.cast<c10::intrusive_ptr<c10d::Store>>());
  return plugin;
}

void embed(const py::function& choose_plugin, const std::vector<std::string>& library_folders,
           unsigned long main_thread) {
  compile::embedder() = {
      .choose_plugin =
          [choose = py::handle(choose_plugin).inc_ref()] {
            const py::gil_scoped_acquire gil;
            return choice_of(choose());
          },
      .check_interrupt = [=] { check_interrupt(main_thread); },
      .frames = frames,
      .user_location = [=] { return user_location(library_folders); },
  };
}

}  // namespace

void bind_embedder(py::module_& module) { module.def("_embed", embed); }

}  // namespace lazuli::python
