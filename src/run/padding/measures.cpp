#include "run/padding/measures.h"

#include <algorithm>
#include <bit>

#include "trace/kernel.h"
#include "trace/op.h"

namespace lazuli::run {
namespace {

using hlo::Dim;
using hlo::Shape;
using trace::Signature;

bool can_vary(const Signature& signature) {
  return signature.route == Signature::Route::lowered && !signature.open && !signature.folded &&
         signature.functions.empty();
}

bool holds_sizes(c10::TypePtr type) {
  while (!type->containedTypes().empty()) type = type->containedType(0);
  return type->kind() == c10::TypeKind::SymIntType;
}

/// Goes through a call in a fixed order. `replace` gets each integer that may vary.
class Walk {
 public:
  Walk(const Signature& signature, std::function<Dim(int64_t)> replace)
      : replace_(std::move(replace)) {
    if (!can_vary(signature)) {
      form = signature.hash;
      return;
    }
    form = signature.op->hash;
    form.add(static_cast<uint64_t>(signature.default_dtype));
    for (const trace::Hole& hole : signature.holes) {
      form.add(Hash(static_cast<uint64_t>(hole.kind), static_cast<uint64_t>(hole.dtype)));
      form.add(Hash(hole.argument, hole.item));
    }
    const auto& parameters = signature.op->handle.schema().arguments();
    for (int32_t i = 0; i < std::ssize(parameters); ++i)
      add_argument(signature.arguments[i], holds_sizes(parameters[i].real_type()), {.argument = i});
    for (const Signature::Operand& operand : signature.operands) add_view(operand);
    for (const trace::LayoutPtr& input : signature.inputs) storages.push_back(sizes_of(input));
    for (const trace::LayoutPtr& result : signature.results)
      open.results.push_back(sizes_of(result));
    for (const Signature::Write& write : signature.writes)
      form.add(Hash(write.input, write.replaces_all ? 1 : 0));
    for (const int32_t operand : signature.written_operands) form.add(operand);
  }

  Hash form;
  trace::OpenSizes open;
  std::vector<Shape> storages;

 private:
  Dim size(int64_t value) {
    form.add(std::min<int64_t>(value, 2));
    return value < 2 ? value : replace_(value);
  }

  void add_argument(const c10::IValue& value, bool is_size, trace::OpenSizes::Integer place) {
    form.add(value.tagKind());
    if (value.isList()) {
      form.add(value.toListRef().size());
      for (const c10::IValue& item : value.toListRef()) {
        ++place.item;
        add_argument(item, is_size, place);
      }
    } else if (value.isInt() && is_size) {
      place.value = size(value.toInt());
      if (place.value.is_open()) open.integers.push_back(place);
    } else if (value.isScalar()) {
      const Literal number = trace::to_literal(value.toScalar());
      form.add(number.integer());
      form.add(
          Hash(std::bit_cast<uint64_t>(number.real()), std::bit_cast<uint64_t>(number.imag())));
    } else if (value.isString()) {
      form.add(value.toStringRef());
    }
  }

  void add_view(const Signature::Operand& operand) {
    const lower::View& view = operand.view;
    form.add(Hash(static_cast<uint64_t>(operand.dtype), operand.input));
    form.add(Hash(view.sizes.size(), (view.conjugate ? 2 : 0) + (view.negative ? 1 : 0)));
    lower::OpenView& seen = *open.views.emplace_back(std::in_place);
    for (size_t i = 0; i < view.sizes.size(); ++i) {
      seen.sizes.push_back(size(view.sizes[i]));
      seen.strides.push_back(size(view.sizes[i] == 1 ? 0 : view.strides[i]));
    }
  }

  Shape sizes_of(const trace::LayoutPtr& layout) {
    form.add(layout ? layout->sizes.size() + 1 : 0);
    if (!layout) return {};
    form.add(static_cast<uint64_t>(layout->dtype));
    for (const int64_t axis : lower::memory_order(layout->strides)) form.add(axis);
    Shape sizes;
    for (const int64_t each : layout->sizes) sizes.push_back(size(each));
    return sizes;
  }

  std::function<Dim(int64_t)> replace_;
};

/// One step leaves `n` elements where the next finds `n - 1`. Both have to ask for the same room,
/// so that changes nowhere near a power of two.
trace::LayoutPtr room_for(const trace::Layout& layout, const Shape& sizes) {
  hlo::Ints room;
  for (const int64_t axis : lower::memory_order(layout.strides)) {
    int64_t size = sizes[axis].is_open() ? 9 : sizes[axis].fixed();
    while (size < sizes[axis].bound()) size *= 2;
    if (size != 1) room.push_back(size);
  }
  return trace::dense_layout(layout.dtype, room,
                             lower::dense_strides(room, hlo::range(std::ssize(room))));
}

}  // namespace

Measures::Measures(const trace::Graph& graph) {
  struct Part {
    Hash form;
    hlo::Ints integers;
  };
  std::unordered_map<const Signature*, Part> parts;
  for (const trace::Node* node : graph.nodes) {
    const auto [entry, is_new] = parts.try_emplace(node->signature.get());
    Part& part = entry->second;
    if (is_new)
      part.form = Walk(*node->signature, [&](int64_t size) {
                    return part.integers.emplace_back(size);
                  }).form;
    form.add(part.form);
    for (const trace::CellPtr& input : node->inputs)
      form.add(2 * input->value + static_cast<int>(input->has_value()));
    integers.insert(integers.end(), part.integers.begin(), part.integers.end());
    ends.push_back(integers.size());
  }
  for (const trace::Cell* output : graph.outputs) form.add(output->value);
}

compile::Padding padding_for(const trace::Graph& graph, const Shape& counts, const Shape& integers,
                             const std::vector<bool>& moving) {
  compile::Padding padding{.counts = counts};
  const auto give_room = [&](const trace::CellPtr& cell, const Shape& sizes) {
    if (is_open(sizes)) padding.rooms.emplace(cell.get(), room_for(*cell->layout, sizes));
  };
  auto next = integers.begin();
  size_t next_operand = 0;
  for (const trace::Node* node : graph.nodes) {
    const Signature& signature = *node->signature;
    const auto first = next;
    const size_t first_operand = std::exchange(next_operand, next_operand + node->offsets.size());
    Walk walk(signature, [&](int64_t) { return *next++; });
    if (std::none_of(first, next, std::mem_fn(&Dim::is_open))) continue;
    for (size_t i = 0; i < signature.operands.size(); ++i) {
      const Signature::Operand& operand = signature.operands[i];
      std::optional<lower::OpenView>& view = walk.open.views[i];
      const bool moves = !moving.empty() && moving[first_operand + i];
      if (!moves && !is_open(view->sizes) && !is_open(view->strides) &&
          !is_open(walk.storages[operand.input])) {
        view.reset();
      } else if (operand.view.conjugate || operand.view.negative ||
                 operand.dtype != signature.inputs[operand.input]->dtype) {
        throw compile::CannotPad(signature.op->name);
      }
    }
    for (size_t i = 0; i < walk.storages.size(); ++i) give_room(node->inputs[i], walk.storages[i]);
    for (size_t i = 0; i < signature.results.size(); ++i)
      give_room(node->results[i], walk.open.results[i]);
    for (size_t i = 0; i < signature.writes.size(); ++i)
      give_room(node->written(i), walk.storages[signature.writes[i].input]);
    padding.calls.emplace(node, std::move(walk.open));
  }
  return padding;
}

}  // namespace lazuli::run
