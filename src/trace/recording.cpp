#include "trace/recording.h"

#include <algorithm>

namespace lazuli::trace {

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
  node->thread = std::this_thread::get_id();
  for (const Slot* slot : slots) node->inputs.push_back(slot->cell);
  for (const LayoutPtr& layout : signature->results) {
    node->results.push_back(
        layout ? c10::make_intrusive<Cell>(layout, Cell::State::pending, node->time) : nullptr);
  }
  for (const Signature::Write& write : signature->writes) {
    CellPtr& old = node->inputs[write.input];
    if (old->state == Cell::State::failed)
      old = c10::make_intrusive<Cell>(old->layout, Cell::State::blank, node->time);
    slots[write.input]->cell = node->results.emplace_back(c10::make_intrusive<Cell>(
        old->layout, Cell::State::pending, old->has_value() ? old->born : node->time));
  }
  node->signature = std::move(signature);
  return node;
}

}  // namespace lazuli::trace
