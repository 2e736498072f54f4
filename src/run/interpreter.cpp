#include "run/interpreter.h"

#include "run/accounts.h"
#include "run/chain.h"
#include "run/executor.h"
#include "run/recipes.h"
#include "trace/kernel.h"
#include "trace/op.h"
#include "trace/open_sizes.h"

namespace lazuli::run {

using trace::Cell;
using trace::Signature;

namespace {

c10::Storage writable(const trace::CellPtr& old, const Signature::Write& write) {
  if (old->state != Cell::State::ready) {
    return (write.replaces_all ? trace::allocate_host : trace::zeros_on_host)(old->layout->bytes);
  }
  if (old.use_count() == 1 && !old->shared) return on_host(*old);
  return write.replaces_all ? trace::allocate_host(old->layout->bytes)
                            : trace::copy_on_host(on_host(*old));
}

hlo::Ints counts_of(const trace::Node& node) {
  hlo::Ints counts;
  for (const trace::CellPtr& cell : trace::count_cells(node)) {
    counts.push_back(*static_cast<const int64_t*>(on_host(*cell).data()));
  }
  return counts;
}

}  // namespace

// A recipe checks nothing, so an op that may yet fail goes to the kernel that would say so.
Interpretation::Interpretation(trace::Node& node, Kernels kernels)
    : node_(node),
      follows_recipe_(kernels == Kernels::fastest && node.signature->recipe && !node.in_doubt),
      storages_(node.inputs.size()) {
  if (node.signature->open) trace::give_real_sizes(node, counts_of(node));
  for (const Signature::Write& write : node.signature->writes) {
    storages_[write.input] = writable(node.inputs[write.input], write);
  }
  for (size_t i = 0; i < storages_.size(); ++i) {
    if (!storages_[i]) storages_[i] = on_host(*node.inputs[i]);
  }
}

void Interpretation::compute() {
  if (!accounts::are_kept) return run();
  const Clock::time_point start = Clock::now();
  run();
  const accounts::Site site{node_.signature, node_.location};
  accounts::add_ops({&site, 1},
                    follows_recipe_ ? accounts::Way::own_kernel : accounts::Way::pytorchs_kernel,
                    Clock::now() - start);
}

void Interpretation::run() {
  if (follows_recipe_) return follow_recipe(node_, storages_, results_);
  const Signature& signature = *node_.signature;
  signature.op->kernel_calls->add();
  const auto tensors =
      run_kernel(signature, storages_, node_.offsets, node_.numbers).new_tensors(*signature.op);
  if (tensors.size() != signature.results.size())
    bug(text(signature.op->name, " gave another number of results"));
  results_.resize(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const trace::CellPtr& cell = node_.results[i]) {
      // A result with an open size is computed at its real size, but has room for its bound.
      results_[i] = trace::with_room(keep_result(signature, tensors[i], *signature.results[i]),
                                     cell->layout->bytes);
    }
  }
}

void Interpretation::leave_to(Chain& chain) { chain.add(node_, storages_, results_); }

void Interpretation::store() {
  for (size_t i = 0; i < results_.size(); ++i) {
    if (node_.results[i]) node_.results[i]->host = std::move(results_[i]);
  }
  const std::vector<Signature::Write>& writes = node_.signature->writes;
  for (size_t i = 0; i < writes.size(); ++i) {
    const Cell& old = *node_.inputs[writes[i].input];
    Cell& cell = *node_.written(i);
    cell.host = std::move(storages_[writes[i].input]);
    if (old.one_memory && cell.host.is_alias_of(old.host)) {
      cell.buffer = old.buffer;
      cell.one_memory = true;
    }
  }
}

void Interpretation::commit() {
  store();
  for (const trace::CellPtr& result : node_.results) {
    if (result) result->state = Cell::State::ready;
  }
}

void interpret(trace::Node& node, Interpretation::Kernels kernels) {
  Interpretation interpretation(node, kernels);
  interpretation.compute();
  interpretation.commit();
}

}  // namespace lazuli::run
