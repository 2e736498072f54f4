#include "run/foresight.h"

#include <ATen/Dispatch.h>

#include <algorithm>
#include <cstdlib>

#include "run/executor.h"
#include "run/interpreter.h"
#include "run/openmp.h"
#include "trace/kernel.h"
#include "trace/op.h"

namespace lazuli::run {

using trace::Cell;
using trace::CellPtr;
using trace::Extremes;
using trace::Node;
using trace::Signature;

namespace {

// What looking ahead may cost for one op.
constexpr size_t most_nodes = 48;
constexpr int64_t most_bytes = 16 << 20;
constexpr int64_t most_bytes_of_floats = 1 << 20;

bool is_whole_number(c10::ScalarType dtype) { return c10::isIntegralType(dtype, true); }

bool has_floats(const Signature& signature) {
  return !std::ranges::all_of(signature.operands, is_whole_number, &Signature::Operand::dtype);
}

/// Whether its time follows from the bytes that it moves, and running it twice does no harm.
bool is_light(const Signature& signature) {
  const std::string_view name = signature.op->name;
  if (signature.open) return false;
  if (name == "aten::copy_" || name == "lazuli::iota" || name == "lazuli::random_integers")
    return true;
  return name.starts_with("aten::") &&
         (!has_floats(signature) || signature.op->handle.hasTag(at::Tag::pointwise));
}

bool lies_on_host(const Cell& cell) {
  return cell.state == Cell::State::ready && !cell.is_running &&
         (Executor::current().interprets() || cell.host);
}

/// For a cell that a Rehearsal has taken, once that has run.
c10::Storage contents_of(Cell& cell) {
  if (cell.foreseen) return cell.foreseen;
  if (lies_on_host(cell) || cell.state == Cell::State::blank) return on_host(cell);
  return cell.foreseen = on_host(cell);
}

CellPtr stand_in(Cell& cell) {
  if (!cell.has_value()) return c10::make_intrusive<Cell>(cell.layout, Cell::State::blank, 0);
  auto copy = c10::make_intrusive<Cell>(cell.layout, Cell::State::ready, 0);
  copy->host = contents_of(cell);
  copy->shared = true;
  return copy;
}

/// Runs some pending nodes on the host, and leaves the results in their cells' `foreseen`.
class Rehearsal {
 public:
  explicit Rehearsal(Backlog& backlog) : backlog_(backlog) {}

  /// These return false if it cannot be done, or would cost too much.
  bool take(const Cell& cell) {
    if (cell.foreseen) return true;
    if (lies_on_host(cell)) return backlog_.provides(cell);
    if (cell.state == Cell::State::pending) return take(*cell.producer);
    bytes_ += cell.layout->bytes;
    return cell.state != Cell::State::failed && !cell.is_running && bytes_ <= most_bytes;
  }

  bool take(const Node& node) {
    if (std::ranges::find(nodes_, &node) != nodes_.end()) return true;
    const Signature& signature = *node.signature;
    int64_t bytes = signature.bytes_moved;
    for (const Signature::Write& write : signature.writes)
      bytes += signature.inputs[write.input]->bytes;
    bytes_ += bytes;
    if (++node_count_ > most_nodes || bytes_ > most_bytes || !is_light(signature) ||
        (has_floats(signature) && bytes > most_bytes_of_floats) ||
        !std::ranges::all_of(node.inputs, [&](const CellPtr& input) { return take(*input); })) {
      return false;
    }
    nodes_.push_back(&node);
    return true;
  }

  void run() const {
    if (nodes_.empty()) return;
    const trace::PlainDispatch plain;
    const OneThread one_thread;
    for (const Node* original : nodes_) {
      Node node = *original;
      for (CellPtr& input : node.inputs) input = stand_in(*input);
      for (CellPtr& result : node.results) {
        if (result) result = c10::make_intrusive<Cell>(result->layout, Cell::State::pending, 0);
      }
      interpret(node);
      for (size_t i = 0; i < node.results.size(); ++i) {
        if (node.results[i]) original->results[i]->foreseen = node.results[i]->host;
      }
    }
  }

 private:
  Backlog& backlog_;
  c10::SmallVector<const Node*, 8> nodes_;  // each after those that it needs
  size_t node_count_ = 0;
  int64_t bytes_ = 0;
};

bool come_to_know(const Cell& cell, Backlog& backlog) {
  Rehearsal rehearsal(backlog);
  if (!rehearsal.take(cell)) return false;
  rehearsal.run();
  return true;
}

template <class Integer, class Visit>
void for_each_element(const Integer* data, c10::IntArrayRef sizes, c10::IntArrayRef strides,
                      Visit& visit) {
  if (sizes.empty()) return visit(*data);
  const int64_t stride = strides[0];
  const int64_t count = stride == 0 ? std::min<int64_t>(sizes[0], 1) : sizes[0];
  if (sizes.size() == 1) {
    for (int64_t i = 0; i < count; ++i) visit(data[i * stride]);
    return;
  }
  for (int64_t i = 0; i < count; ++i)
    for_each_element(data + i * stride, sizes.slice(1), strides.slice(1), visit);
}

template <class Visit>
void for_each_integer(Cell& cell, c10::ScalarType dtype, c10::IntArrayRef sizes,
                      c10::IntArrayRef strides, int64_t offset, Visit visit) {
  const c10::Storage contents = contents_of(cell);
  AT_DISPATCH_INTEGRAL_TYPES(dtype, "foresee", [&] {
    for_each_element(static_cast<const scalar_t*>(contents.data()) + offset, sizes, strides, visit);
  });
}

Extremes extremes_of(Cell& cell, c10::ScalarType dtype) {
  Extremes found{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min(), dtype};
  const auto count = cell.layout->bytes / static_cast<int64_t>(c10::elementSize(dtype));
  for_each_integer(cell, dtype, {count}, {1}, 0, [&](int64_t integer) {
    found.low = std::min(found.low, integer);
    found.high = std::max(found.high, integer);
  });
  return found;
}

enum class Verdict : uint8_t { met, unknown, broken };

Verdict judge(const Node& node, const Signature::Demand& demand, Backlog& backlog) {
  const lower::Allowed& allowed = demand.allowed;
  const Signature::Operand& operand = node.signature->operands[demand.operand];
  Cell& cell = *node.inputs[operand.input];
  const Extremes& known = cell.extremes;
  const auto extremes_pass = [&] {
    return known.dtype == operand.dtype && !allowed.ascends_from_low && allowed.low <= known.low &&
           known.high <= allowed.high &&
           (!allowed.but_not || *allowed.but_not < known.low || known.high < *allowed.but_not);
  };
  if (extremes_pass()) return Verdict::met;
  if (!come_to_know(cell, backlog)) return Verdict::unknown;
  // Indices that are used again and again, like the edges of a graph, are then read only once.
  const int64_t bytes = hlo::product(operand.view.sizes) * byte_size(operand.view.dtype);
  if (known.dtype != operand.dtype && 4 * bytes >= cell.layout->bytes) {
    cell.extremes = extremes_of(cell, operand.dtype);
    if (extremes_pass()) return Verdict::met;
  }
  bool passes = true;
  std::optional<int64_t> previous;
  for_each_integer(cell, operand.dtype, operand.view.sizes, operand.view.strides,
                   node.offsets[demand.operand], [&](int64_t integer) {
                     const bool is_inside = allowed.low <= integer && integer <= allowed.high;
                     passes &= (is_inside && integer != allowed.but_not) || integer == allowed.also;
                     if (!allowed.ascends_from_low) return;
                     passes &= previous ? *previous <= integer : integer == allowed.low;
                     previous = integer;
                   });
  return passes ? Verdict::met : Verdict::broken;
}

/// They take no memory until they are written.
c10::Storage untouched_zeros(int64_t bytes) {
  const std::shared_ptr<void> block(std::calloc(bytes + 1, 1), std::free);
  if (!block) throw std::bad_alloc();
  return trace::borrow_host(block.get(), bytes, block);
}

/// What the CPU kernel says to the operands that have demands on them, with zeros for the others.
std::exception_ptr complaint_about(const Node& node, Backlog& backlog) {
  const Signature& signature = *node.signature;
  std::vector<c10::Storage> storages(node.inputs.size());
  for (const Signature::Demand& demand : signature.demands) {
    const int32_t input = signature.operands[demand.operand].input;
    if (come_to_know(*node.inputs[input], backlog))
      storages[input] = trace::copy_on_host(contents_of(*node.inputs[input]));
  }
  for (size_t i = 0; i < storages.size(); ++i) {
    if (!storages[i]) storages[i] = untouched_zeros(signature.inputs[i]->bytes);
  }
  const trace::PlainDispatch plain;
  try {
    run_kernel(signature, storages, node.offsets, node.numbers);
  } catch (const std::exception&) {
    return std::current_exception();
  }
  return nullptr;
}

std::exception_ptr try_foreseeing(Node& node, Backlog& backlog) {
  bool are_met = node.signature->risk == Signature::Risk::demands_met;
  for (const Signature::Demand& demand : node.signature->demands) {
    const Verdict verdict = judge(node, demand, backlog);
    if (verdict == Verdict::broken) return complaint_about(node, backlog);
    are_met &= verdict == Verdict::met;
  }
  node.in_doubt = !are_met;
  Rehearsal rehearsal(backlog);
  if (are_met || !rehearsal.take(node)) return nullptr;
  for (const CellPtr& input : node.inputs) {
    if (come_to_know(*input, backlog) && input->has_value()) contents_of(*input);
  }
  try {
    Rehearsal last(backlog);  // of the node alone, so that an error is its own
    last.take(node);
    last.run();
  } catch (const std::exception&) {
    return std::current_exception();
  }
  node.in_doubt = false;
  return nullptr;
}

}  // namespace

std::exception_ptr foresee(Node& node, Backlog& backlog) {
  try {
    return try_foreseeing(node, backlog);
  } catch (const std::exception&) {  // of an earlier op, or a value that the host cannot have
    return nullptr;
  }
}

void keep_for_foresight(Cell& cell) {
  if (is_whole_number(cell.layout->dtype) && cell.layout->bytes <= most_bytes)
    cell.foreseen = trace::copy_on_host(cell.host);
}

}  // namespace lazuli::run
