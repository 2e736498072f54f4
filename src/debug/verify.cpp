#include "debug/verify.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>

#include "base/settings.h"
#include "compile/backend.h"
#include "compile/embedder.h"
#include "compile/narrowing.h"
#include "compile/preferences.h"
#include "debug/reproducer.h"
#include "run/executor.h"
#include "run/interpreter.h"
#include "run/launch.h"
#include "run/shards.h"
#include "trace/description.h"
#include "trace/kernel.h"
#include "trace/op.h"

namespace lazuli::debug {

// NOLINTBEGIN(google-build-using-namespace): it is a small runtime of its own
using namespace compile;
using namespace run;
// NOLINTEND(google-build-using-namespace)

using trace::Cell;
using trace::CellPtr;
using trace::Node;

namespace {

/// Of one floating type.
struct Precision {
  double epsilon, smallest_normal, tolerance;
};

std::optional<Precision> precision_of(c10::ScalarType dtype) {
  switch (c10::toRealValueType(dtype)) {
    case c10::kHalf:
      return Precision{0x1p-10, 0x1p-14, 0x1p-8};
    case c10::kBFloat16:
      return Precision{0x1p-7, 0x1p-126, 0x1p-5};
    case c10::kFloat:
      return Precision{0x1p-23, 0x1p-126, 1e-4};
    case c10::kDouble:
      return Precision{0x1p-52, 0x1p-1022, 1e-7};
    default:
      return std::nullopt;
  }
}

CellPtr ready_copy(Cell& cell) {
  auto copy = c10::make_intrusive<Cell>(cell.layout, cell.state, cell.born);
  if (cell.state == Cell::State::ready) copy->host = trace::copy_on_host(on_host(cell));
  return copy;
}

at::Tensor tensor_of(Cell& cell) {
  const trace::Layout& layout = *cell.layout;
  const bool is_known = trace::xla_type(layout.dtype).has_value();
  return trace::host_tensor(
      on_host(cell), is_known ? layout.dtype : trace::torch_type(trace::carrier_type(layout.dtype)),
      layout.sizes, layout.strides);
}

at::Tensor widened(Cell& cell) {
  const at::Tensor tensor = tensor_of(cell);
  return tensor.to(tensor.is_complex() ? c10::kComplexDouble : c10::kDouble);
}

at::Tensor finite_magnitude(const at::Tensor& values) { return values.abs().nan_to_num(0, 0, 0); }

/// The node as the CPU's kernel computes it, with results of its own.
Node on_cpu(Node node) {
  const auto inputs = node.inputs;  // which keeps the kernel from writing to them
  for (CellPtr& result : node.results) {
    if (result) result = c10::make_intrusive<Cell>(result->layout, Cell::State::pending, 0);
  }
  interpret(node, run::Interpretation::Kernels::pytorchs);
  return node;
}

/// How far the CPU's own result moves if the operands change in their last bits. An op that cancels
/// or amplifies, such as a sum near zero, is allowed to differ by as much.
double sensitivity(const Node& node, size_t result, const at::Tensor& expected) {
  constexpr int trials = 4;
  at::Generator generator = at::detail::createCPUGenerator(0);
  double largest = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Node shaken = node;
    for (CellPtr& input : shaken.inputs) {
      const std::optional<Precision> precision = precision_of(input->layout->dtype);
      if (!precision || input->state != Cell::State::ready) continue;
      input = ready_copy(*input);
      const at::Tensor factors = at::empty(input->layout->sizes, c10::kDouble);
      factors.uniform_(1 - 2 * precision->epsilon, 1 + 2 * precision->epsilon, generator);
      tensor_of(*input).mul_(factors);
    }
    try {
      const at::Tensor moved = widened(*on_cpu(shaken).results[result]);
      largest = std::max(largest, finite_magnitude(moved.sub(expected)).max().item<double>());
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): shaken out of the op's domain
    }
  }
  return largest;
}

at::Tensor beyond(const at::Tensor& got, const at::Tensor& expected, const at::Tensor& allowed) {
  const at::Tensor agree = got.eq(expected)
                               .logical_or_(got.isnan().logical_and_(expected.isnan()))
                               .logical_or_(got.sub(expected).abs().le(allowed));
  return agree.logical_not();
}

/// Where one result of the node differs from the reference by more than rounding explains.
at::Tensor differences(const Node& node, const Node& reference, size_t result) {
  Cell& compiled = *node.results[result];
  const std::optional<Precision> precision = precision_of(compiled.layout->dtype);
  if (!precision || !trace::xla_type(compiled.layout->dtype) || compiled.layout->bytes == 0)
    return tensor_of(compiled).ne(tensor_of(*reference.results[result]));
  const at::Tensor got = widened(compiled);
  const at::Tensor expected = widened(*reference.results[result]);
  const at::Tensor size = finite_magnitude(expected);
  const at::Tensor allowed =
      size.add(size.median()).mul(precision->tolerance).add(precision->smallest_normal);
  const at::Tensor wrong = beyond(got, expected, allowed);
  if (!wrong.any().item<bool>()) return wrong;
  constexpr double margin = 8;
  return beyond(got, expected, allowed.add(margin * sensitivity(node, result, expected)));
}

[[noreturn]] void report(const Node& node, const std::string& finding) {
  throw Error(text("XLA_VERIFY: the compiled ", describe(*node.signature),
                   " differs from PyTorch's CPU kernel.\nIt was called in ",
                   node.location != nullptr ? *node.location : "code with no line of yours", ".\n",
                   finding, '\n', reproducer(node)));
}

/// Beyond the real extent of a result with open sizes, the tiers may hold anything.
void ignore_spare_room(const Node& node, const Node& reference, size_t result) {
  const trace::Signature& real = *reference.signature;
  size_t used = result < real.results.size() ? real.results[result]->bytes : 0;
  for (const int32_t index : real.written_operands) {
    const trace::Signature::Operand& operand = real.operands[index];
    if (result < real.results.size() ||
        operand.input != real.writes[result - real.results.size()].input)
      continue;
    used = std::max(used, at::detail::computeStorageNbytes(operand.view.sizes, operand.view.strides,
                                                           byte_size(operand.view.dtype),
                                                           reference.offsets[index]));
  }
  const c10::Storage compiled = on_host(*node.results[result]);
  const auto* bytes = static_cast<const char*>(compiled.data());
  std::copy(bytes + used, bytes + compiled.nbytes(),
            static_cast<char*>(reference.results[result]->host.mutable_data()) + used);
}

void compare(const Node& node, const Node& reference) {
  for (size_t i = 0; i < node.results.size(); ++i) {
    if (!node.results[i]) continue;
    if (node.signature->open) ignore_spare_room(node, reference, i);
    const at::Tensor wrong = differences(node, reference, i);
    const auto count = wrong.count_nonzero().item<int64_t>();
    if (count == 0) continue;
    const auto first = wrong.flatten().to(c10::kByte).argmax().item<int64_t>();
    const auto value_in = [&](const Node& source) {
      return python_number(
          trace::to_literal(tensor_of(*source.results[i]).flatten()[first].item()));
    };
    report(node, text("In result ", i, ", ", count, " of ", wrong.numel(),
                      " elements differ. The first is number ", first, ": ", value_in(node),
                      " compiled, ", value_in(reference), " on the CPU."));
  }
}

/// Such an op must not talk to the other replicas a second time. With a turn of 0, it does not.
bool is_exchange(const Node& node) {
  const auto& arguments = node.signature->op->handle.schema().arguments();
  return !arguments.empty() && arguments[0].name() == "turn";
}

/// Then each device has values of its own, for which the CPU has no counterpart.
bool shards_manually(const Node* node) {
  const std::string& name = node->signature->op->name;
  return name == "lazuli::own_shard" || name == "lazuli::join_shards" ||
         std::ranges::any_of(node->inputs, [](const CellPtr& input) {
           return input->shards && input->shards->is_manual;
         });
}

bool has_failed(const Node& node) {
  return std::ranges::any_of(node.results, [](const CellPtr& result) {
    return result && result->state == Cell::State::failed;
  });
}

std::shared_ptr<const Program> program_for(const trace::Graph& graph) {
  Hash key = hash_of("verification");
  key.add(graph.identity());
  for (const Node* node : graph.nodes) {
    for (const int64_t offset : node->offsets) key.add(offset);
  }
  const Target target = current_target();
  Compilation compilation = find_program(key, target);
  if (!compilation.valid()) compilation = start_compilation(key, target, generate(graph, target));
  wait_for_compilation(compilation, graph.nodes.size());
  return compilation.get();
}

}  // namespace

bool Verification::wanted() {
  static const bool is_on = flag_setting("XLA_VERIFY");
  TORCH_CHECK(!is_on || !narrows_floats(),
              "XLA_VERIFY compares values in their own types, so it cannot be combined with "
              "XLA_USE_BF16, XLA_USE_F16 or XLA_DOWNCAST_BF16.");
  return is_on;
}

Verification::Verification(const trace::Graph& graph) {
  if (std::ranges::any_of(graph.nodes, shards_manually)) {
    TORCH_WARN_ONCE("XLA_VERIFY leaves out the graphs that use manual sharding.");
    return;
  }
  std::vector<CellPtr> copies(graph.value_count);
  const auto replace = [&](CellPtr& cell) {
    if (!cell) return;
    CellPtr& copy = copies[cell->value];
    if (!copy) copy = ready_copy(*cell);
    cell = copy;
  };
  for (const Node* original : graph.nodes) {
    Node& node = nodes_.emplace_back(*original);
    std::ranges::for_each(node.inputs, replace);
    std::ranges::for_each(node.results, replace);
    if (is_exchange(node))
      node.inputs[0] = c10::make_intrusive<Cell>(node.inputs[0]->layout, Cell::State::blank, 0);
  }
}

void Verification::run(int device) {
  if (nodes_.empty()) return;
  // Our own nodes hold each cell too, so every value is an output and nothing is donated.
  trace::Tape tape;
  for (const Node& node : nodes_) tape.append(std::make_unique<Node>(node));
  const trace::Graph graph = tape.select({}, {});
  run::Headroom headroom;
  Launch launch(tape, graph, program_for(graph), device, {}, headroom);
  wait_for(launch.ended());
  const bool some_check_failed = launch.conclude().has_value();

  static Counter& verified = Counter::named("VerifiedOp");
  const trace::PlainDispatch plain;
  for (const Node& node : nodes_) {
    embedder().check_interrupt();
    std::optional<Node> reference;
    try {
      reference = on_cpu(node);
    } catch (const c10::Error& error) {
      if (some_check_failed) return;  // the graph's own run raises that
      report(node, text("Only the CPU raises: ", error.what_without_backtrace()));
    }
    if (has_failed(node)) report(node, "Only the compiled op raises.");
    if (node.signature->route != trace::Signature::Route::lowered) continue;
    compare(node, *reference);
    verified.add();
  }
}

}  // namespace lazuli::debug
