#include "compile/inlining.h"

#include "hlo/movement.h"

namespace lazuli::compile {

using hlo::Value;
using hlo::Values;
using trace::Cell;

Values emit_function(const trace::Function& function, const Values& parameters,
                     const Values& numbers, std::vector<lower::Check>& checks) {
  require(parameters.size() == function.parameters.size() && numbers.size() == function.keys.size(),
          "the function's parameters and numbers");
  std::unordered_map<const Cell*, Value> values;
  std::vector<trace::CellPtr> held;
  std::vector<trace::Slot> slots(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const trace::LayoutPtr& layout = function.storages[function.parameters[i]];
    slots[i].cell = held.emplace_back(c10::make_intrusive<Cell>(layout, Cell::State::ready, 0));
    values[slots[i].cell.get()] = reshape(parameters[i], layout->stored_type().shape);
  }

  // In place of its numbers, each node gets their positions.
  const hlo::Ints range = hlo::range(std::ssize(numbers));
  const std::vector<Literal> positions(range.begin(), range.end());
  const auto number = [&](const trace::Node& node, int64_t index, DType dtype, bool weak) {
    const Value given = numbers[node.numbers[index].integer()];
    return weak && given.dtype() == dtype ? given : cast(given, dtype);
  };

  trace::Tape tape;
  trace::Unrolling unrolling(function, trace::pointers_to(slots), positions);
  while (unrolling.advance()) tape.append(unrolling.make_node());
  const trace::Graph graph = tape.select({}, {});
  Values inputs;
  for (const Cell* input : graph.inputs) inputs.push_back(values.at(input));
  const Values results = emit_graph(graph, inputs, {number, checks});
  for (size_t i = 0; i < results.size(); ++i) values[graph.outputs[i]] = results[i];

  Values outputs;
  for (const auto& [storage, sizes] : function.outputs) {
    const Cell& cell = *unrolling.slot(storage).cell;
    const hlo::Shape shape = hlo::shape_of(sizes);
    outputs.push_back(cell.has_value() ? reshape(values.at(&cell), shape)
                                       : full(shape, 0, cell.layout->stored_type().dtype));
  }
  return outputs;
}

Values report_of(const std::vector<lower::Check>& checks) {
  Values report;
  for (const lower::Check& check : checks) {
    report.push_back(check.failed);
    report.insert(report.end(), check.details.begin(), check.details.end());
  }
  return report;
}

}  // namespace lazuli::compile
