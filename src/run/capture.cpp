#include "run/capture.h"

#include "run/runtime.h"

namespace lazuli::run {

using trace::Cell;
using Role = Captured::Role;

namespace {

thread_local Capture* innermost = nullptr;

trace::CellPtr& cell_of(const c10::Storage& storage) {
  return static_cast<trace::Slot*>(storage.data_ptr().get_context())->cell;
}

}  // namespace

Capture::Capture(c10::DeviceIndex device, const std::vector<at::Tensor>& arguments)
    : outer_(innermost) {
  captured_.device = device;
  if (outer_ != nullptr && outer_->captured_.device != device) refuse("uses several devices");
  const Runtime::Lock lock = Runtime::of(device).lock();
  for (const at::Tensor& argument : arguments) {
    if (argument.device() != c10::Device(c10::kXLA, device)) refuse("uses several devices");
    if (!storage_of_.contains(cell_of(argument.storage()).get()))
      add_parameter(Role::argument, argument.storage());
  }
  innermost = this;
}

Capture::~Capture() {
  innermost = outer_;
  static const std::exception_ptr escaped = std::make_exception_ptr(
      Error("This tensor has no value. It was made while a loop's body, a branch or an exported "
            "model was being traced, and left it by another way than being returned."));
  const Runtime::Lock lock = Runtime::of(captured_.device).lock();
  for (const Captured::Parameter& parameter : captured_.parameters) {
    if (parameter.role == Role::argument ||
        (parameter.role == Role::closure && parameter.written)) {
      cell_of(parameter.storage) = parameter.cell;
      parameter.storage.set_nbytes(parameter.cell->layout->bytes);
    }
  }
  for (const std::unique_ptr<trace::Node>& node : nodes_) {
    for (const trace::CellPtr& result : node->results) {
      if (!result) continue;
      result->state = Cell::State::failed;
      result->error = escaped;
    }
  }
}

Capture* Capture::current() { return innermost; }

void Capture::refuse(std::string_view action) {
  if (refusal_.empty()) refusal_ = action;
  throw NotCapturable(refusal_);
}

void Capture::forbid(std::string_view action) {
  if (innermost != nullptr) innermost->refuse(action);
}

// A key that comes twice, as when a checkpoint restores the generator, is one key.
void Capture::note_key(int64_t key, const at::Generator& generator) {
  for (Capture* capture = innermost; capture != nullptr; capture = capture->outer_) {
    if (capture->keys_.try_emplace(key, capture->keys_.size()).second)
      capture->captured_.generators.push_back(generator);
  }
}

int32_t Capture::add_storage(const trace::CellPtr& cell) {
  const auto storage = static_cast<int32_t>(storages_.size());
  storages_.push_back({cell});
  function_.storages.push_back(cell->layout);
  return storage_of_[cell.get()] = storage;
}

void Capture::add_parameter(Role role, const c10::Storage& storage) {
  function_.parameters.push_back(add_storage(cell_of(storage)));
  storages_.back().parameter = static_cast<int32_t>(captured_.parameters.size());
  captured_.parameters.push_back({role, storage, cell_of(storage)});
}

int32_t Capture::meet(const c10::Storage& storage) {
  if (storage.device().index() != captured_.device) refuse("uses several devices");
  const trace::CellPtr& cell = cell_of(storage);
  if (const auto found = storage_of_.find(cell.get()); found != storage_of_.end()) {
    if (storages_[found->second].cell != cell) refuse("uses a value that it has since overwritten");
    return found->second;
  }
  if (cell->born > start_ && cell->state == Cell::State::blank) return add_storage(cell);
  const bool is_closure = cell->born < start_;
  if (is_closure && outer_ != nullptr) outer_->meet(storage);
  add_parameter(is_closure ? Role::closure : Role::constant, storage);
  return function_.parameters.back();
}

void Capture::add(std::unique_ptr<trace::Node> node) {
  const trace::Signature& signature = *node->signature;
  trace::Function::Step step{.signature = node->signature,
                             .offsets = node->offsets,
                             .number_count = node->numbers.size(),
                             .location = node->location};
  for (const trace::CellPtr& input : node->inputs) {
    const auto found = storage_of_.find(input.get());  // unless it stands in for a failed cell
    step.inputs.push_back(found != storage_of_.end() ? found->second : add_storage(input));
  }
  for (size_t i = 0; i < signature.results.size(); ++i)
    step.results.push_back(node->results[i] ? add_storage(node->results[i]) : -1);
  for (size_t i = 0; i < signature.writes.size(); ++i) {
    const int32_t storage = step.inputs[signature.writes[i].input];
    Known& known = storages_[storage];
    known.cell = node->written(i);
    storage_of_[known.cell.get()] = storage;
    if (known.parameter >= 0) captured_.parameters[known.parameter].written = true;
  }
  for (const Literal& number : node->numbers) {
    const auto key =
        number.category() == Category::integer ? keys_.find(number.integer()) : keys_.end();
    function_.keys.push_back(key == keys_.end() ? -1 : key->second);
    captured_.numbers.push_back(number);
  }
  function_.steps.push_back(std::move(step));
  nodes_.push_back(std::move(node));
}

bool Capture::is_latest(const Cell& cell) const {
  const auto found = storage_of_.find(&cell);
  return found != storage_of_.end() && storages_[found->second].cell.get() == &cell;
}

const Capture::Known* Capture::find(const at::Tensor& tensor) const {
  const Runtime::Lock lock = Runtime::of(captured_.device).lock();
  const auto found = storage_of_.find(cell_of(tensor.storage()).get());
  return found == storage_of_.end() ? nullptr : &storages_[found->second];
}

bool Capture::owns(const at::Tensor& tensor) const {
  const Known* known = find(tensor);
  if (known == nullptr) return false;
  if (known->parameter < 0) return true;
  const Captured::Parameter& parameter = captured_.parameters[known->parameter];
  return parameter.role == Role::argument || parameter.written;
}

bool Capture::has_written(const at::Tensor& tensor) const {
  const Known* known = find(tensor);
  return known != nullptr && known->parameter >= 0 &&
         captured_.parameters[known->parameter].written;
}

Captured Capture::finish(const std::vector<at::Tensor>& outputs) {
  if (!refusal_.empty()) refuse(refusal_);
  std::vector<hlo::Ints> sizes;  // before the lock: asking may cut
  for (const at::Tensor& output : outputs) {
    if (!output.is_xla()) refuse("returns a tensor that is not on the xla device");
    sizes.push_back(output.sizes().vec());
  }
  const Runtime::Lock lock = Runtime::of(captured_.device).lock();
  for (size_t i = 0; i < outputs.size(); ++i)
    function_.outputs.push_back({meet(outputs[i].storage()), std::move(sizes[i])});
  for (size_t i = 0; i < captured_.parameters.size(); ++i) {
    const Captured::Parameter& parameter = captured_.parameters[i];
    if (parameter.role != Role::constant &&
        cell_of(parameter.storage) != storages_[function_.parameters[i]].cell) {
      refuse("resizes a tensor that it was given, or fills it from the CPU");
    }
  }
  function_.seal();
  captured_.function = std::make_shared<const trace::Function>(std::move(function_));
  return captured_;
}

}  // namespace lazuli::run
