#include "trace/function.h"

#include <algorithm>
#include <mutex>
#include <ranges>

#include "base/directory.h"
#include "trace/op.h"
#include "trace/recording.h"

namespace lazuli::trace {
namespace {

Directory<FunctionPtr>& library() {
  static auto& shared = *new Directory<FunctionPtr>;
  return shared;
}

template <class List>
void add_list(Hash& hash, const List& list) {
  hash.add(list.size());
  for (const int64_t item : list) hash.add(item);
}

int64_t offset_of(const Function::Step& step, const Ints& shifts, size_t index) {
  const Signature::Operand& operand = step.signature->operands[index];
  const int64_t bytes = shifts[step.inputs[operand.input]];
  return step.offsets[index] + (bytes == 0 ? 0 : bytes / byte_size(operand.view.dtype));
}

void check_shifts(const Function::Step& step, const Ints& shifts) {
  for (size_t i = 0; i < step.offsets.size(); ++i) {
    const Signature::Operand& operand = step.signature->operands[i];
    const int64_t bytes = shifts[step.inputs[operand.input]];
    if (bytes == 0) continue;
    const int64_t offset = offset_of(step, shifts, i);
    TORCH_CHECK(
        bytes % byte_size(operand.view.dtype) == 0 && offset >= 0 && offset <= operand.last_offset,
        "A tensor given to ", step.signature->op->name,
        " does not fit its storage at this storage offset.");
  }
}

}  // namespace

void Function::seal() {
  std::vector<bool> needed(storages.size());
  for (const int32_t storage : parameters) needed[storage] = true;
  for (const Output& output : outputs) needed[output.storage] = true;
  for (Step& step : std::views::reverse(steps)) {
    for (const c10::ArrayRef<int32_t> used :
         {c10::ArrayRef<int32_t>(step.inputs), {step.results}}) {
      for (const int32_t storage : used) {
        if (storage < 0 || needed[storage]) continue;
        needed[storage] = true;
        step.finished.push_back(storage);
      }
    }
  }

  for (const LayoutPtr& layout : storages) hash.add(layout->hash);
  add_list(hash, parameters);
  add_list(hash, keys);
  for (const Step& step : steps) {
    hash.add(step.signature->hash);
    add_list(hash, step.inputs);
    add_list(hash, step.results);
    add_list(hash, step.offsets);
  }
  for (const Output& output : outputs) {
    hash.add(output.storage);
    add_list(hash, output.sizes);
  }
}

bool Function::may_fail() const {
  return std::ranges::any_of(steps, [](const Step& step) { return step.signature->may_fail; });
}

int64_t id_of(const Function& function) { return static_cast<int64_t>(function.hash.low() >> 1); }

// Callers of `published` count on there being one function to a number: the one that they hold.
FunctionPtr publish(const FunctionPtr& function) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (FunctionPtr known = library().find(id_of(*function))) return known;
  library().add(id_of(*function), function);
  return function;
}

const Function& published(int64_t id) {
  const FunctionPtr function = library().find(id);
  TORCH_CHECK(function, "This process has captured no function ", id, ".");
  return *function;
}

bool calls_function(const Signature& signature) {
  const std::string_view name = signature.op->name;
  return name == "lazuli::scan" || name == "lazuli::while_loop" || name == "lazuli::cond";
}

std::vector<FunctionPtr> called_by(const Signature& signature) {
  std::vector<FunctionPtr> functions;
  if (!calls_function(signature)) return functions;
  for (const char* name : {"test", "body", "if_true", "if_false"}) {
    if (const std::optional<int> place = signature.op->handle.schema().argumentIndexWithName(name))
      functions.push_back(library().find(signature.arguments[*place].toInt()));
  }
  return functions;
}

c10::SmallVector<Slot*, 8> pointers_to(std::vector<Slot>& slots) {
  c10::SmallVector<Slot*, 8> pointers;
  for (Slot& slot : slots) pointers.push_back(&slot);
  return pointers;
}

Unrolling::Unrolling(const Function& function, c10::ArrayRef<Slot*> parameters,
                     c10::ArrayRef<Literal> numbers, c10::IntArrayRef shifts)
    : function_(function),
      numbers_(numbers),
      locals_(function.storages.size()),
      shifts_(function.storages.size()) {
  if (parameters.size() != function.parameters.size() || numbers.size() != function.keys.size())
    bug("a function got other parameters than it has");
  slots_.reserve(locals_.size());
  for (Slot& local : locals_) slots_.push_back(&local);
  for (size_t i = 0; i < parameters.size(); ++i) slots_[function.parameters[i]] = parameters[i];
  for (size_t i = 0; i < shifts.size(); ++i) shifts_[function.parameters[i]] = shifts[i];
}

Slot& Unrolling::slot(int32_t storage) {
  Slot& slot = *slots_[storage];
  if (!slot.cell)
    slot.cell = c10::make_intrusive<Cell>(function_.storages[storage], Cell::State::blank, tick());
  return slot;
}

bool Unrolling::advance() {
  if (next_ == function_.steps.size()) return false;
  inputs_.clear();
  for (const int32_t storage : function_.steps[next_].inputs) inputs_.push_back(&slot(storage));
  ++next_;
  return true;
}

const Cell* Unrolling::failed_input() const {
  return trace::failed_input(*function_.steps[next_ - 1].signature, inputs_);
}

std::unique_ptr<Node> Unrolling::make_node() {
  const Function::Step& step = function_.steps[next_ - 1];
  check_shifts(step, shifts_);
  std::unique_ptr<Node> node = trace::make_node(step.signature, inputs_);
  for (size_t i = 0; i < step.offsets.size(); ++i)
    node->offsets.push_back(offset_of(step, shifts_, i));
  node->numbers.assign(numbers_.begin(), numbers_.begin() + step.number_count);
  numbers_ = numbers_.slice(step.number_count);
  node->location = step.location;
  for (size_t i = 0; i < step.results.size(); ++i) {
    if (step.results[i] >= 0) locals_[step.results[i]].cell = node->results[i];
  }
  for (const int32_t storage : step.finished) locals_[storage].cell.reset();
  return node;
}

}  // namespace lazuli::trace
