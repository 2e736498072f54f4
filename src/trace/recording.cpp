#include "trace/recording.h"

#include <algorithm>
#include <atomic>

namespace lazuli::trace {

ThreadId this_thread() {
  static std::atomic<uint64_t> count = 0;
  thread_local const ThreadId id{++count};
  return id;
}

const Cell* failed_input(const Signature& signature, c10::ArrayRef<Slot*> slots) {
  for (int64_t i = 0; i < std::ssize(slots); ++i) {
    const auto replaces = [&](const Signature::Write& write) {
      return write.input == i && write.replaces_all;
    };
    const Cell& cell = *slots[i]->cell;
    if (cell.state == Cell::State::failed && std::ranges::none_of(signature.writes, replaces))
      return &cell;
  }
  return nullptr;
}

std::unique_ptr<Node> make_node(SignaturePtr signature, c10::ArrayRef<Slot*> slots) {
  auto node = std::make_unique<Node>();
  node->time = tick();
  node->thread = this_thread();
  node->in_doubt = signature->risk != Signature::Risk::none;
  for (const Slot* slot : slots) node->inputs.push_back(slot->cell);
  for (const LayoutPtr& layout : signature->results) {
    node->results.push_back(
        layout ? c10::make_intrusive<Cell>(layout, Cell::State::pending, node->time) : nullptr);
  }
  if (signature->positions > 0)
    node->results.back()->extremes = {0, signature->positions - 1, c10::kLong};
  for (const Signature::Write& write : signature->writes) {
    CellPtr& old = node->inputs[write.input];
    if (old->state == Cell::State::failed)
      old = c10::make_intrusive<Cell>(old->layout, Cell::State::blank, node->time);
    slots[write.input]->cell = node->results.emplace_back(c10::make_intrusive<Cell>(
        old->layout, Cell::State::pending, old->has_value() ? old->born : node->time));
  }
  for (const CellPtr& result : node->results) {
    if (result) result->producer = node.get();
  }
  node->signature = std::move(signature);
  return node;
}

void withdraw(const Node& node, c10::ArrayRef<Slot*> slots, const std::exception_ptr& error) {
  for (const CellPtr& result : node.results) {
    if (!result) continue;
    result->state = Cell::State::failed;
    result->error = error;
  }
  for (const Signature::Write& write : node.signature->writes) {
    const CellPtr& old = node.inputs[write.input];
    if (old->has_value() || !write.replaces_all) slots[write.input]->cell = old;
  }
}

}  // namespace lazuli::trace
