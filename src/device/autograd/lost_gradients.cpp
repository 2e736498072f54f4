#include "device/autograd/lost_gradients.h"

#include <torch/csrc/autograd/function.h>

namespace lazuli::device {

void restart_lost_gradient(const trace::Op& op, const Call& call) {
  using trace::Cell;
  if (op.name != "aten::add_" || call.slots[0]->cell->state != Cell::State::failed) return;
  const auto node = torch::autograd::get_current_node();
  if (!node || node->name() != "torch::autograd::AccumulateGrad") return;
  trace::CellPtr& cell = call.slots[0]->cell;
  cell = c10::make_intrusive<Cell>(cell->layout, Cell::State::blank, trace::tick());
}

}  // namespace lazuli::device
