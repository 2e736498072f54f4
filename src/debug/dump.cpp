#include "debug/dump.h"

#include <algorithm>

#include "trace/description.h"
#include "trace/op.h"
#include "trace/open_sizes.h"

namespace lazuli::debug {
namespace {

using namespace trace;  // NOLINT(google-build-using-namespace): it is all about the tape

struct Line {
  std::string type, op, attributes;
  std::vector<std::string> operands;  // "3", or "3.1" for one of several results
};

/// `open`, unless it is empty, says which of the sizes are only bounds.
std::string type_text(c10::ScalarType dtype, const Ints& sizes, const Ints& strides,
                      const hlo::Shape& open = {}) {
  Ints minor_to_major = lower::memory_order(strides);
  std::ranges::reverse(minor_to_major);
  std::string out =
      text(open.empty() ? describe(dtype, sizes) : describe(dtype, open), '{', minor_to_major, '}');
  std::erase(out, ' ');
  return out;
}

std::string type_text(const Layout& layout, const hlo::Shape& open = {}) {
  return type_text(layout.dtype, layout.sizes, layout.strides, open);
}

class Listing {
 public:
  explicit Listing(const Graph& graph) : names_(graph.value_count) {
    for (const Node* node : graph.nodes) add_node(*node);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      const size_t line = std::stoul(name_of(*graph.outputs[i]));
      lines[line].attributes += text(", ROOT=", i);
    }
  }

  std::vector<Line> lines;

 private:
  std::string add(Line line) {
    lines.push_back(std::move(line));
    return text(lines.size() - 1);
  }

  const std::string& name_of(const Cell& cell) {
    std::string& name = names_[cell.value];
    if (name.empty()) {
      name = add({type_text(*cell.layout),
                  cell.state == Cell::State::blank ? "xla::empty" : "xla::device_data"});
    }
    return name;
  }

  std::string operand_name(const Node& node, size_t index) {
    const Signature::Operand& operand = node.signature->operands[index];
    const Cell& cell = *node.inputs[operand.input];
    const lower::View& view = operand.view;
    if (operand.dtype == cell.layout->dtype && view.sizes == cell.layout->sizes &&
        view.strides == cell.layout->strides) {
      return name_of(cell);
    }
    return add({type_text(operand.dtype, view.sizes, view.strides,
                          open_operand_shape(*node.signature, index)),
                "xla::view",
                text(", strides=[", view.strides, "], offset=", node.offsets[index]),
                {name_of(cell)}});
  }

  void add_node(const Node& node) {
    const Signature& signature = *node.signature;
    Line line{.op = signature.op->name, .attributes = constants_text(signature)};
    for (const Hole& hole : signature.holes) {
      if (hole.kind == Hole::Kind::operand) {
        line.operands.push_back(operand_name(node, hole.index));
      } else {
        line.attributes +=
            text(", ", signature.op->handle.schema().arguments()[hole.argument].name(), "=<input>");
      }
    }
    for (const CellPtr& count : count_cells(node)) line.operands.push_back(name_of(*count));
    std::vector<std::string> types;
    for (const CellPtr& result : node.results) {
      if (!result) continue;
      names_[result->value] =
          node.results.size() == 1 ? text(lines.size()) : text(lines.size(), '.', types.size());
      types.push_back(
          type_text(*result->layout, open_result_shape(signature, &result - node.results.begin())));
    }
    line.type = node.results.size() == 1 ? text(types) : text('(', types, ')');
    if (node.results.size() != 1) line.attributes += text(", num_outputs=", types.size());
    if (node.location != nullptr) line.attributes += text(", location=", *node.location);
    add(std::move(line));
  }

  std::vector<std::string> names_;
};

std::string dot_escaped(std::string_view raw) {
  std::string out;
  for (const char character : raw) {
    if (character == '"' || character == '\\') out += '\\';
    out += character == '\n' ? ' ' : character;
  }
  return out;
}

}  // namespace

std::string ir_text(const Graph& graph) {
  std::string out = "IR {\n";
  size_t number = 0;
  for (Line& line : Listing(graph).lines) {
    for (std::string& operand : line.operands) operand.insert(0, "%");
    out += text("  %", number++, " = ", line.type, ' ', line.op, '(', line.operands, ')',
                line.attributes, '\n');
  }
  return out + "}\n";
}

std::string dot_text(const Graph& graph) {
  std::string out = "digraph G {\n";
  size_t number = 0;
  for (const Line& line : Listing(graph).lines) {
    out += text("  node", number, " [label=\"", dot_escaped(line.op), "\\n",
                dot_escaped(line.type + line.attributes), "\"]\n");
    for (const std::string& operand : line.operands)
      out += text("  node", std::stoul(operand), " -> node", number, '\n');
    ++number;
  }
  return out + "}\n";
}

}  // namespace lazuli::debug
