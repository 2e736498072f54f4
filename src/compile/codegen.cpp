#include "compile/codegen.h"

#include <limits>
#include <map>
#include <ranges>

#include "compile/backend.h"
#include "compile/borrowed.h"
#include "compile/host_call.h"
#include "compile/inlining.h"
#include "compile/narrowing.h"
#include "compile/padding.h"
#include "compile/partitioner.h"
#include "hlo/padded.h"
#include "pjrt/ffi.h"
#include "trace/folding.h"
#include "trace/function.h"
#include "trace/op.h"
#include "trace/open_sizes.h"

namespace lazuli::compile {

using hlo::Value;
using hlo::Values;
using trace::Cell;
using trace::Node;
using trace::Signature;

namespace {

/// A pack's entry holds the node in its upper half. In its lower half, the node's offsets are
/// counted after its numbers. Negative entries stand for the counts of a padding.
constexpr int node_shift = 32;

bool has_collective(const hlo::Region& region) {
  return std::ranges::any_of(region.body, [](Value x) {
    return x.instruction().opcode == "stablehlo.all_reduce" ||  // each kind has one
           std::ranges::any_of(x.instruction().regions, has_collective);
  });
}

class Generator {
 public:
  Generator(const trace::Graph& graph, const std::vector<bool>& moving,
            const Padding* padding = nullptr)
      : graph_(graph), moving_(moving), padding_(padding), values_(graph.value_count) {}

  Source run(const Target& target, const AfterPass& after) {
    names_nodes_ =
        target.calls_host && pjrt::ffi_timer != nullptr && !Backend::get().settings.locate_in_hlo;
    borrows_kernels_ = target.calls_host && target.calls_kernels && target.partitions == 1;
    if (target.partitions > 1) partitioner_.emplace(graph_, target.partitions);
    follow_storages();
    if (padding_ != nullptr) declare_padding();
    declare_inputs();
    Values results = emit_nodes();
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = cast(results[i], resting_type(*graph_.outputs[i]->layout).dtype);
    interface_.report_length = static_cast<int32_t>(report_.size());
    if (!report_.empty()) results.push_back(stack(report_, 0));
    partitioner_ ? partitioner_->set_results(results) : builder_.set_results(results);
    run_passes(builder_, target, after);
    if (names_nodes_) name_nodes_in_calls();
    hlo::Module module = builder_.print();
    if (partitioner_) interface_.placement = std::make_shared<Placement>(partitioner_->placement());
    interface_.packs = std::move(module.packs);
    interface_.callers = callers_of_host(graph_);
    return {std::move(module.text), std::move(interface_), barriers_in(builder_.main()), spread()};
  }

  Values run_inline(const Values& inputs, const Inlining& inlining) {
    inlining_ = &inlining;
    for (size_t i = 0; i < inputs.size(); ++i) info(*graph_.inputs[i]).value = inputs[i];
    return emit_nodes();
  }

 private:
  static constexpr int32_t before_graph = -1;

  struct Info {
    Value value;                  // with its axes in the order of memory
    int32_t born = before_graph;  // the node that gave the storage its first value
    int32_t heir = -1;            // the output that holds the storage's last value
  };

  Info& info(const Cell& cell) { return values_[cell.value]; }

  /// So that a report can time them. The call for all of an optimizer's updates is no one node's.
  void name_nodes_in_calls() {
    builder_.rewrite([](hlo::Instruction& call) {
      const auto target =
          std::ranges::find(call.attributes, "call_target_name", &hlo::Attribute::name);
      if (target == call.attributes.end()) return Values();
      const std::string& name = std::get<std::string>(target->value);
      if (!name.starts_with("\"lazuli") || name.ends_with("formulas\"")) return Values();
      const auto config =
          std::ranges::find(call.attributes, "backend_config", &hlo::Attribute::name);
      auto& entries = std::get<std::string>(config->value);
      entries.insert(1, text("node = ", call.location, " : i64", entries.size() > 2 ? ", " : ""));
      return Values();
    });
  }

  pjrt::Spread spread() {
    if (partitioner_) return pjrt::Spread::partitions;
    return has_collective(builder_.main()) ? pjrt::Spread::replicas : pjrt::Spread::none;
  }

  /// Null unless the cell's size varies.
  trace::LayoutPtr room_of(const Cell& cell) const {
    if (padding_ == nullptr) return {};
    const auto found = padding_->rooms.find(&cell);
    return found == padding_->rooms.end() ? nullptr : found->second;
  }

  const trace::Layout& layout_of(const Cell& cell) const {
    const trace::LayoutPtr room = room_of(cell);
    return room ? *room : *cell.layout;
  }

  void declare_padding() {
    for (const hlo::Dim& count : padding_->counts) {
      const int64_t entry = -1 - std::ssize(counts_);
      counts_.push_back(counted_by(builder_.number(entry, DType::s64, false),
                                   graph_.value_count + std::ssize(counts_), count.least(),
                                   count.bound()));
    }
    for (const Cell* input : graph_.inputs) interface_.input_rooms.push_back(room_of(*input));
    for (const Cell* output : graph_.outputs) interface_.output_rooms.push_back(room_of(*output));
  }

  bool is_padded(const Node& node) const {
    return padding_ != nullptr && padding_->calls.contains(&node);
  }

  /// The sizes were guessed from a few graphs, and hold only if the lowering finds the same.
  Values emit_padded(const Node& node, const std::vector<lower::Offset>& offsets,
                     Values& storages) {
    try {
      const trace::OpenSizes open = padding_->calls.at(&node).with(counts_);
      return emit_lowered(node, offsets, storages, open);
    } catch (const std::exception&) {
      throw CannotPad(node.signature->op->name);
    }
  }

  void follow_storages() {
    for (int32_t i = 0; i < std::ssize(graph_.outputs); ++i) info(*graph_.outputs[i]).heir = i;
    for (const Node* node : std::views::reverse(graph_.nodes)) {
      const auto& writes = node->signature->writes;
      for (size_t i = 0; i < writes.size(); ++i) {
        const int32_t heir = info(*node->written(i)).heir;
        if (heir >= 0) info(*node->inputs[writes[i].input]).heir = heir;
      }
    }
  }

  void declare_inputs() {
    for (int64_t i = 0; i < std::ssize(graph_.inputs); ++i) {
      const Cell& input = *graph_.inputs[i];
      const int64_t heir = info(input).heir;
      std::vector<hlo::Attribute> attributes;
      const bool is_donated = heir >= 0 && graph_.outputs[heir] != &input;
      if (is_donated) {
        attributes.push_back({"tf.aliasing_output", text(heir, " : i32")});
        interface_.donated.push_back(i);
        interface_.heirs.push_back(heir);
      }
      const hlo::Type type = resting_type(layout_of(input));
      const Value parameter = partitioner_ ? partitioner_->parameter(input, type, attributes, heir)
                                           : builder_.parameter(type, std::move(attributes));
      if (is_donated) builder_.main().arguments.back().instruction().meaning = hlo::Donation{heir};
      info(input).value = cast(parameter, trace::carrier_type(input.layout->dtype));
    }
  }

  Value value_of(const Cell& cell) {
    if (cell.has_value()) return info(cell).value;
    const hlo::Type type = layout_of(cell).stored_type();
    return full(type.shape, 0, type.dtype);
  }

  Value number(int64_t index, DType dtype, bool weak) {
    if (inlining_ != nullptr)
      return inlining_->number(*graph_.nodes[position_], index, dtype, weak);
    return builder_.number(int64_t{position_} << node_shift | (first_number_ + index), dtype, weak);
  }

  trace::NumberSource numbers() {
    return [this](int64_t index, DType dtype, bool weak) { return number(index, dtype, weak); };
  }

  std::vector<lower::Offset> offsets_of(const Node& node) {
    std::vector<lower::Offset> offsets;
    const bool may_move = !moving_.empty() && &node == graph_.nodes[position_];
    for (int64_t i = 0; i < std::ssize(node.offsets); ++i) {
      const bool moves = may_move && moving_[operand_position_++];
      offsets.push_back(
          {node.offsets[i],
           moves ? number(std::ssize(node.numbers) + i, DType::s64, false) : Value()});
    }
    return offsets;
  }

  void report(CheckSite site, Value flag, Values details) {
    if (inlining_ != nullptr)
      return inlining_->checks.push_back({flag, details, site.raises, std::move(site.message)});
    if (partitioner_) partitioner_->share_check(flag, details);
    site.is_host_call = flag.dtype() == DType::s64;
    site.node = position_;
    site.position = static_cast<int32_t>(report_.size());
    site.detail_count = static_cast<int32_t>(details.size());
    interface_.checks.push_back(std::move(site));
    report_.push_back(cast(flag, DType::s64));
    report_.insert(report_.end(), details.begin(), details.end());
    const Value here =
        select(cast(flag, DType::pred), hlo::constant(position_, DType::s32), none_failed);
    first_failed_ = first_failed_.defined() ? minimum(first_failed_, here) : here;
    guards_.clear();
  }

  /// Holds back a write to a storage that lasts, if a check has failed since that was born. A
  /// select here fuses with the write; one at the end of the program would keep the old value
  /// alive.
  Value guarded(const Cell& old, Value written, Value unwritten) {
    if (interface_.checks.empty() || !old.has_value()) return written;
    const Info& storage = info(old);
    if (storage.heir < 0 || interface_.checks.back().node < storage.born) return written;
    Value& guard = guards_[storage.born];
    if (!guard.defined()) guard = eq(first_failed_, none_failed) | (first_failed_ < storage.born);
    return select(guard, written, unwritten);
  }

  /// Returns the new tensors that are defined, and updates the storages that are written.
  Values emit_lowered(const Node& node, const std::vector<lower::Offset>& offsets, Values& storages,
                      const std::optional<trace::OpenSizes>& open) {
    const Signature& signature = *node.signature;
    const auto open_view = [&](size_t operand) { return open ? open->view(operand) : nullptr; };
    Values operands;
    for (size_t i = 0; i < offsets.size(); ++i) {
      const Signature::Operand& operand = signature.operands[i];
      const Value storage = storages[operand.input];
      operands.push_back(open_view(i) != nullptr ? read_view(storage, *open_view(i), offsets[i])
                                                 : read_view(storage, operand.view, offsets[i]));
    }
    lower::Context context(trace::carrier_type(signature.default_dtype));
    const trace::Applied applied =
        apply_lowering(signature, operands, numbers(), open ? &*open : nullptr);
    for (const lower::Check& check : context.checks) {
      report({.raises = check.raises, .message = check.message}, check.failed, check.details);
    }
    // The signature's written operands are these, less the ones that turned out to be only read.
    auto wanted = signature.written_operands.begin();
    for (size_t i = 0; i < applied.contents.size() && wanted != signature.written_operands.end();
         ++i) {
      if (applied.written_operands[i] != *wanted) continue;
      const int32_t index = *wanted++;
      const Signature::Operand& operand = signature.operands[index];
      const Value contents =
          guarded(*node.inputs[operand.input], cast(applied.contents[i], operand.view.dtype),
                  operands[index]);
      Value& storage = storages[operand.input];
      const bool is_blank =
          !node.inputs[operand.input]->has_value() && signature.written_operands.size() == 1;
      storage = open_view(index) != nullptr
                    ? write_view(storage, *open_view(index), offsets[index], contents, is_blank)
                    : write_view(storage, operand.view, offsets[index], contents);
    }
    Values results;
    for (size_t i = 0; i < applied.results.size(); ++i) {
      if (const trace::LayoutPtr& layout = signature.results[i]) {
        const Value result =
            cast(applied.results[i], applied.results[i].dtype());  // no longer weak
        const Value stored = transpose(result, lower::memory_order(layout->strides));
        if (is_padded(node))
          require(result.shape() == open->results[i], "the sizes that were guessed");
        const hlo::Shape shape = layout_of(*node.results[i]).stored_type().shape;
        results.push_back(is_open(stored) ? reflow(stored, shape) : stored);
      }
    }
    return results;
  }

  Values emit_on_host(const Node& node, const std::vector<lower::Offset>& offsets,
                      Values& storages) {
    HostCall call = emit_host_call(node.signature, storages, offsets, numbers());
    report({}, call.ticket, {});
    for (const Signature::Write& write : std::views::reverse(node.signature->writes)) {
      storages[write.input] =
          guarded(*node.inputs[write.input], call.results.back(), storages[write.input]);
      call.results.pop_back();
    }
    return call.results;
  }

  void emit_folded(const Node& node) {
    std::vector<trace::Slot> slots;
    for (const trace::CellPtr& input : node.inputs) slots.push_back({input});
    trace::Unrolling unrolling(*node.signature->folded, trace::pointers_to(slots), node.numbers);
    while (unrolling.advance()) {
      const std::unique_ptr<Node> part = unrolling.make_node();
      for (const trace::CellPtr& result : part->results) {
        if (result) result->value = static_cast<int32_t>(values_.size());
        values_.emplace_back();
      }
      const auto& writes = part->signature->writes;
      for (size_t i = 0; i < writes.size(); ++i) {
        const Cell& old = *part->inputs[writes[i].input];
        if (old.has_value()) info(*part->written(i)).heir = info(old).heir;
      }
      emit_node(*part);
      first_number_ += std::ssize(part->numbers);
    }
    first_number_ = 0;
    for (size_t i = 0; i < node.results.size(); ++i) {
      const Info last = info(*unrolling.slot(trace::storage_behind(node, i)).cell);
      define(*node.results[i], last.value, last.born);
    }
  }

  void emit_node(const Node& node) {
    const Signature& signature = *node.signature;
    if (signature.folded) return emit_folded(node);
    if (node.location != nullptr && Backend::get().settings.locate_in_hlo) {
      builder_.locate(text(signature.op->name, ' ', *node.location));
    }
    Values storages;
    for (const trace::CellPtr& input : node.inputs) storages.push_back(value_of(*input));
    if (partitioner_) partitioner_->enter(node, storages);
    const std::vector<lower::Offset> offsets = offsets_of(node);
    Values results;
    if (is_padded(node)) {
      results = emit_padded(node, offsets, storages);
    } else if (signature.route == Signature::Route::lowered &&
               !(borrows_kernels_ && program_borrows_kernel(signature))) {
      results = emit_lowered(node, offsets, storages, trace::open_sizes_in_program(node, storages));
    } else {
      results = emit_on_host(node, offsets, storages);
    }
    auto result = results.begin();
    for (size_t i = 0; i < signature.results.size(); ++i) {
      if (node.results[i]) define(*node.results[i], *result++, position_);
    }
    for (size_t i = 0; i < signature.writes.size(); ++i) {
      const Cell& old = *node.inputs[signature.writes[i].input];
      define(*node.written(i), storages[signature.writes[i].input],
             old.has_value() ? info(old).born : position_);
    }
  }

  Values emit_nodes() {
    for (; position_ < std::ssize(graph_.nodes); ++position_) {
      if (names_nodes_) builder_.locate(text(position_));  // so a location's number is its node's
      emit_node(*graph_.nodes[position_]);
    }
    Values results;
    for (const Cell* output : graph_.outputs) results.push_back(value_of(*output));
    return results;
  }

  void define(const Cell& cell, Value value, int32_t born) {
    if (value.type() != layout_of(cell).stored_type()) {
      bug(text(graph_.nodes[position_]->signature->op->name, " changed its result's type"));
    }
    info(cell).value = partitioner_ ? partitioner_->define(cell, value) : value;
    info(cell).born = born;
  }

  static constexpr int32_t none_failed = std::numeric_limits<int32_t>::max();

  const trace::Graph& graph_;
  const std::vector<bool>& moving_;
  const Padding* padding_;
  hlo::Shape counts_;  // of the padding
  const Inlining* inlining_ = nullptr;
  hlo::Builder& builder_ = hlo::Builder::current();
  std::vector<Info> values_;
  std::optional<Partitioner> partitioner_;
  Interface interface_;
  Values report_;
  Value first_failed_;               // the first node so far whose check failed
  std::map<int32_t, Value> guards_;  // by the birth of the storage
  bool names_nodes_ = false, borrows_kernels_ = false;
  int32_t position_ = 0;
  size_t operand_position_ = 0;
  int64_t first_number_ = 0;  // of the part of a folded node that is being emitted
};

}  // namespace

Source generate(const trace::Graph& graph, const Target& target, const std::vector<bool>& moving,
                const AfterPass& after, const Padding* padding) {
  hlo::Builder builder(target.calls_host);
  return Generator(graph, moving, padding).run(target, after);
}

Values emit_graph(const trace::Graph& graph, const Values& inputs, const Inlining& inlining) {
  return Generator(graph, {}).run_inline(inputs, inlining);
}

Literal number_in(const trace::Graph& graph, const hlo::Ints& counts, int64_t entry) {
  if (entry < 0) return counts.at(-1 - entry);
  const Node& node = *graph.nodes[entry >> node_shift];
  const size_t index = static_cast<uint32_t>(entry);
  return index < node.numbers.size() ? node.numbers[index]
                                     : node.offsets[index - node.numbers.size()];
}

}  // namespace lazuli::compile
