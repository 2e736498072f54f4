#include "run/interpreter.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

#include "run/executor.h"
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

/// A result with an open size is computed at its real size, but has room for its bound.
c10::Storage with_room(c10::Storage contents, int64_t bytes) {
  if (std::cmp_equal(contents.nbytes(), bytes)) return contents;
  c10::Storage storage = trace::zeros_on_host(bytes);
  std::copy_n(static_cast<const char*>(contents.data()), contents.nbytes(),
              static_cast<char*>(storage.mutable_data()));
  return storage;
}

/// For this thread alone, which `at::set_num_threads` is not.
void set_openmp_threads(int count) {
  static auto* const set =
      reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  if (set != nullptr) set(count);
}

}  // namespace

bool OneThread::suffices_for(const trace::Nodes& nodes) {
  constexpr int64_t few_bytes = 2 << 20;
  return std::ranges::all_of(
      nodes, [](const auto& node) { return node->signature->bytes_moved < few_bytes; });
}

OneThread::OneThread() : usual_count_(at::get_num_threads()) { set_openmp_threads(1); }
OneThread::~OneThread() { set_openmp_threads(usual_count_); }

void interpret(trace::Node& node) {
  if (node.signature->open) trace::give_real_sizes(node, counts_of(node));
  const Signature& signature = *node.signature;
  c10::SmallVector<c10::Storage, 4> storages(node.inputs.size());
  for (const Signature::Write& write : signature.writes) {
    storages[write.input] = writable(node.inputs[write.input], write);
  }
  for (size_t i = 0; i < storages.size(); ++i) {
    if (!storages[i]) storages[i] = on_host(*node.inputs[i]);
  }

  const auto tensors =
      run_kernel(signature, storages, node.offsets, node.numbers).new_tensors(*signature.op);
  if (tensors.size() != signature.results.size())
    bug(text(signature.op->name, " gave another number of results"));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const trace::CellPtr& cell = node.results[i]) {
      cell->host =
          with_room(keep_result(signature, tensors[i], *signature.results[i]), cell->layout->bytes);
    }
  }
  for (size_t i = 0; i < signature.writes.size(); ++i) {
    const Cell& old = *node.inputs[signature.writes[i].input];
    Cell& cell = *node.written(i);
    cell.host = std::move(storages[signature.writes[i].input]);
    if (old.one_memory && cell.host.is_alias_of(old.host)) {
      cell.buffer = old.buffer;
      cell.one_memory = true;
    }
  }
  for (const trace::CellPtr& result : node.results) {
    if (result) result->state = Cell::State::ready;
  }
}

}  // namespace lazuli::run
