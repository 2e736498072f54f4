#include "compile/embedder.h"

#include <algorithm>
#include <unordered_set>

#include <torch/csrc/utils/pybind.h>
#include <map>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <unordered_map>
#include "python/bindings.h"
#include "run/interruption.h"

namespace lazuli::python {
namespace {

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
    if (!visit(raw, code)) return;
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
}

std::string describe(PyFrameObject* frame, PyCodeObject* code) {
  return text(printable(code->co_name), '@', printable(code->co_filename), ':',
              PyFrame_GetLineNumber(frame));
}

std::vector<std::string> frames() {
  const py::gil_scoped_acquire gil;
  std::vector<std::string> all;
  walk_frames([&](PyFrameObject* frame, PyCodeObject* code) {
    all.push_back(describe(frame, code));
    return true;
  });
  return all;
}

/// A report asks at each op, so nothing is worked out twice. Python's lock guards it.
class Locator {
 public:
  explicit Locator(py::function owner_of) : owner_of_(std::move(owner_of)) {}

  const std::string* user_location() {
    const py::gil_scoped_acquire gil;
    const std::string* in_library = nullptr;
    const std::string* own = nullptr;
    walk_frames([&](PyFrameObject* frame, PyCodeObject* code) {
      const Owner owner = owner_of(code);
      if (owner == Owner::user) own = line_of(frame, code);
      if (owner == Owner::library && in_library == nullptr) in_library = line_of(frame, code);
      return own == nullptr;
    });
    if (own == nullptr || in_library == nullptr) return own != nullptr ? own : in_library;
    std::string& both = pairs_[{in_library, own}];
    if (both.empty()) both = text(*in_library, " from ", *own);
    return &both;
  }

 private:
  enum class Owner : uint8_t { user, library, pytorch };  // as in torch_xla/_core/callers.py

  Owner owner_of(PyCodeObject* code) {
    if (const auto found = owners_.find(code); found != owners_.end()) return found->second;
    Py_INCREF(code);  // so that its address stays its own
    return owners_[code] = static_cast<Owner>(owner_of_(py::handle(code->co_filename)).cast<int>());
  }

  const std::string* line_of(PyFrameObject* frame, PyCodeObject* code) {
    const std::string*& line = lines_[{code, PyFrame_GetLasti(frame)}];
    if (line == nullptr) line = &*texts_.insert(describe(frame, code)).first;
    return line;
  }

  py::function owner_of_;
  std::unordered_map<PyCodeObject*, Owner> owners_;
  std::map<std::pair<PyCodeObject*, int>, const std::string*> lines_;
  std::unordered_set<std::string> texts_;
  std::map<std::pair<const std::string*, const std::string*>, std::string> pairs_;
};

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

void embed(const py::function& choose_plugin, const py::function& owner_of,
           unsigned long main_thread) {
  compile::embedder() = {
      .choose_plugin =
          [choose = py::handle(choose_plugin).inc_ref()] {
            const py::gil_scoped_acquire gil;
            return choice_of(choose());
          },
      .check_interrupt = [=] { check_interrupt(main_thread); },
      .frames = frames,
      .user_location = [locator = new Locator(owner_of)] { return locator->user_location(); },
  };
}

}  // namespace

void bind_embedder(py::module_& module) { module.def("_embed", embed); }

}  // namespace lazuli::python
