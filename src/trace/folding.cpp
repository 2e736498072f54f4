#include "trace/folding.h"
#include <torch/library.h>
#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include "trace/op.h"

namespace lazuli::trace {
namespace {

using Step = Function::Step;

TORCH_LIBRARY_FRAGMENT(lazuli, library) { library.def("folded(Tensor[] storages) -> Tensor[]"); }

const Op& folded_op() {
  static const Op& op =
      *new Op(c10::Dispatcher::singleton().findSchemaOrThrow("lazuli::folded", ""));
  return op;
}

std::vector<bool> steps_that_stay(const Function& function) {
  std::vector<bool> stays(function.steps.size());
  std::vector<bool> may_be_checked(function.storages.size());
  const auto is_checked = [&](int32_t storage) { return storage >= 0 && may_be_checked[storage]; };
  for (size_t i = stays.size(); i-- > 0;) {
    const Step& step = function.steps[i];
    const Signature& signature = *step.signature;
    const bool is_looked_at =
        signature.may_fail || std::ranges::any_of(step.results, is_checked) ||
        std::ranges::any_of(signature.writes, [&](const Signature::Write& write) {
          return is_checked(step.inputs[write.input]);
        });
    stays[i] = is_looked_at || signature.positions > 0 || calls_function(signature);
    for (const int32_t input : step.inputs) {
      if (is_looked_at && c10::isIntegralType(function.storages[input]->dtype, true))
        may_be_checked[input] = true;
    }
  }
  return stays;
}

/// Makes one step of a run of a function's steps.
class Folder {
 public:
  Folder(const Function& outer, std::span<const Step> run) : outer_(outer) {
    for (const Step& step : run) finished_.insert(step.finished.begin(), step.finished.end());
    for (const Step& step : run) add(step);
  }

  Step finish() {
    body_.keys.assign(whole_.number_count, -1);
    body_.seal();
    signature_->op = &folded_op();
    signature_->hash = body_.hash;
    signature_->route = Signature::Route::lowered;
    signature_->op_count = std::ssize(body_.steps);
    for (const int32_t input : written_) signature_->writes.push_back({input});
    signature_->folded = std::make_shared<const Function>(std::move(body_));
    whole_.signature = std::move(signature_);
    return whole_;
  }

 private:
  void add(Step step) {
    for (int32_t& input : step.inputs) input = inner_.contains(input) ? inner_[input] : take(input);
    for (int32_t& result : step.results) result = result < 0 ? result : give(result);
    for (const Signature::Write& write : step.signature->writes) {
      const auto found = positions_.find(step.inputs[write.input]);
      if (found != positions_.end()) written_.insert(found->second);
    }
    step.finished.clear();
    whole_.number_count += step.number_count;
    signature_->bytes_moved += step.signature->bytes_moved;
    body_.steps.push_back(std::move(step));
  }

  int32_t add_storage(int32_t storage) {
    body_.storages.push_back(outer_.storages[storage]);
    return inner_[storage] = static_cast<int32_t>(body_.storages.size() - 1);
  }

  int32_t take(int32_t storage) {
    const int32_t inner = add_storage(storage);
    positions_[inner] = static_cast<int32_t>(body_.parameters.size());
    body_.parameters.push_back(inner);
    whole_.inputs.push_back(storage);
    signature_->inputs.push_back(outer_.storages[storage]);
    return inner;
  }

  int32_t give(int32_t storage) {
    const int32_t inner = add_storage(storage);
    if (finished_.contains(storage)) return inner;
    body_.outputs.push_back({inner});
    whole_.results.push_back(storage);
    signature_->results.push_back(outer_.storages[storage]);
    return inner;
  }

  const Function& outer_;
  std::set<int32_t> finished_;            // the outer storages that nothing after the run needs
  std::map<int32_t, int32_t> inner_;      // by outer storage
  std::map<int32_t, int32_t> positions_;  // among the parameters, by inner storage
  std::set<int32_t> written_;             // those positions
  Function body_;
  Step whole_;
  SignaturePtr signature_ = c10::make_intrusive<Signature>();
};

void append_parts(Node& whole, Nodes& nodes) {
  std::vector<Slot> slots;
  for (CellPtr& input : whole.inputs) slots.push_back({std::move(input)});
  Unrolling unrolling(*whole.signature->folded, pointers_to(slots), whole.numbers);
  const auto first = std::ssize(nodes);
  while (unrolling.advance()) nodes.push_back(unrolling.make_node());
  std::unordered_map<const Cell*, CellPtr> promised;  // the cells that others already hold
  for (size_t i = 0; i < whole.results.size(); ++i)
    promised[unrolling.slot(storage_behind(whole, i)).cell.get()] = whole.results[i];
  const auto keep_promise = [&](CellPtr& cell) {
    if (const auto found = promised.find(cell.get()); found != promised.end()) cell = found->second;
  };
  for (const std::unique_ptr<Node>& node : nodes | std::views::drop(first)) {
    node->time = whole.time;
    node->thread = whole.thread;
    std::ranges::for_each(node->inputs, keep_promise);
    for (CellPtr& result : node->results) {
      if (!result) continue;
      keep_promise(result);
      result->born = std::min(result->born, whole.time);
      result->producer = node.get();
    }
  }
}

}  // namespace

Function fold(const Function& function) {
  constexpr ptrdiff_t shortest_run = 4;
  const std::vector<bool> stays = steps_that_stay(function);
  Function result = function;
  result.steps.clear();
  for (auto start = stays.begin(); start != stays.end();) {
    const auto end = std::find(start, stays.end(), !*start);
    const std::span run(&function.steps[start - stays.begin()], end - start);
    if (*start || end - start < shortest_run) {
      result.steps.insert(result.steps.end(), run.begin(), run.end());
    } else {
      result.steps.push_back(Folder(function, run).finish());
    }
    start = end;
  }
  for (Step& step : result.steps) step.finished.clear();
  result.seal();
  return result;
}

int32_t storage_behind(const Node& node, size_t i) {
  const Function& body = *node.signature->folded;
  if (i < body.outputs.size()) return body.outputs[i].storage;
  return body.parameters[node.signature->writes[i - body.outputs.size()].input];
}

Nodes unfold(Nodes nodes) {
  if (op_count(nodes) == std::ssize(nodes)) return nodes;
  Nodes plain;
  for (std::unique_ptr<Node>& node : nodes) {
    if (node->signature->folded) {
      append_parts(*node, plain);
      node.reset();
    } else {
      plain.push_back(std::move(node));
    }
  }
  return plain;
}

}  // namespace lazuli::trace
