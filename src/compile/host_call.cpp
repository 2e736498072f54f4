#include "compile/host_call.h"

#include <ATen/Parallel.h>

#include <cstring>
#include <mutex>
#include <unordered_map>

#include "base/directory.h"
#include "compile/borrowed.h"
#include "hlo/control.h"
#include "pjrt/ffi.h"
#include "pjrt/pool.h"
#include "trace/kernel.h"
#include "trace/op.h"

namespace lazuli::compile {

using trace::Hole;
using trace::Signature;

namespace {

constexpr std::string_view target_name = "lazuli_host_call";

/// A program names a signature by its hash, so that one from the disk cache finds it too.
struct Exchange {
  Directory<trace::SignaturePtr> signatures;
  std::mutex mutex;
  std::unordered_map<int64_t, std::exception_ptr> errors;
  int64_t last_ticket = 0;
};

Exchange& exchange() {
  static Exchange& shared = *new Exchange;
  return shared;
}

DType widest_type(c10::ScalarType type) {
  if (type == c10::kBool) return DType::pred;
  if (c10::isComplexType(type)) return DType::c128;
  return c10::isFloatingType(type) ? DType::f64 : DType::s64;
}

Literal load(DType dtype, const void* data) {
  if (dtype == DType::pred) return *static_cast<const bool*>(data);
  if (dtype == DType::s64) return *static_cast<const int64_t*>(data);
  const auto* parts = static_cast<const double*>(data);
  return dtype == DType::f64 ? Literal(parts[0]) : Literal::complex(parts[0], parts[1]);
}

// The operands are the storages, the offsets and the numbers, in this order.
void run_host_call(const Signature& signature, const pjrt::FfiCall& call) {
  size_t next = 0;
  std::vector<c10::Storage> storages;
  storages.reserve(signature.inputs.size());
  for (const trace::LayoutPtr& input : signature.inputs) {
    storages.push_back(trace::borrow_host(call.operand(next++).data, input->bytes));
  }
  hlo::Ints offsets(signature.operands.size());
  for (int64_t& offset : offsets) offset = load(DType::s64, call.operand(next++).data).integer();
  std::vector<Literal> numbers;
  for (const Hole& hole : signature.holes) {
    if (hole.kind != Hole::Kind::operand)
      numbers.push_back(load(widest_type(hole.dtype), call.operand(next++).data));
  }

  next = call.result_count() - 1 - signature.writes.size();
  for (const Signature::Write& write : signature.writes) {
    void* destination = call.result(next++).data;
    const int64_t bytes = signature.inputs[write.input]->bytes;
    if (bytes > 0) std::memcpy(destination, storages[write.input].data(), bytes);
    storages[write.input] = trace::borrow_host(destination, bytes);
  }

  const trace::PlainDispatch plain;
  const auto tensors = run_kernel(signature, storages, offsets, numbers).new_tensors(*signature.op);
  if (tensors.size() != signature.results.size())
    bug(text(signature.op->name, " gave another number of results"));
  next = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (const trace::LayoutPtr& layout = signature.results[i]) {
      copy_result(signature, tensors[i], *layout,
                  trace::borrow_host(call.result(next++).data, layout->bytes));
    }
  }
}

/// PyTorch tells a thread how many to use only when it first asks, and XLA's threads live on.
void follow_thread_count() {
  thread_local int64_t followed = 0;
  const int64_t count = pjrt::most_working_threads();
  if (std::exchange(followed, count) != count) at::init_num_threads();
}

void handle(const pjrt::FfiCall& call) {
  Exchange& shared = exchange();
  const trace::SignaturePtr found = shared.signatures.find(call.attribute("signature"));
  if (!found) bug("a host call's signature was lost");
  const Signature& signature = *found;
  follow_thread_count();
  int64_t& ticket = *static_cast<int64_t*>(call.result(call.result_count() - 1).data);
  ticket = 0;
  try {
    run_host_call(signature, call);
  } catch (...) {
    // Later host calls still run, and must not meet uninitialised indices.
    size_t next = 0;
    for (const trace::LayoutPtr& layout : signature.results) {
      if (layout) std::memset(call.result(next++).data, 0, layout->bytes);
    }
    const std::lock_guard lock(shared.mutex);
    ticket = ++shared.last_ticket;
    shared.errors[ticket] = std::current_exception();
  }
}

const pjrt::FfiTarget<handle> registered(target_name);

}  // namespace

HostCall emit_host_call(const trace::SignaturePtr& signature, const hlo::Values& storages,
                        const std::vector<lower::Offset>& offsets,
                        const trace::NumberSource& number) {
  const auto id = static_cast<int64_t>(signature->hash.low() >> 1);
  exchange().signatures.add(id, signature);
  hlo::Values operands = storages;
  for (const lower::Offset& offset : offsets) {
    operands.push_back(offset.moving.defined() ? offset.moving
                                               : hlo::constant(offset.now, DType::s64));
  }
  for (const Hole& hole : signature->holes) {
    if (hole.kind != Hole::Kind::operand)
      operands.push_back(number(hole.index, widest_type(hole.dtype), false));
  }
  std::vector<hlo::Type> types;
  for (const trace::LayoutPtr& layout : signature->results) {
    if (layout) types.push_back(layout->stored_type());
  }
  for (const Signature::Write& write : signature->writes)
    types.push_back(storages[write.input].type());
  types.push_back({DType::s64, {}});
  const hlo::Values results =
      hlo::ffi_call(target_name, operands, std::move(types), {{"signature", id}});
  return {{results.begin(), results.end() - 1}, results.back()};
}

std::vector<trace::SignaturePtr> callers_of_host(const trace::Graph& graph) {
  std::vector<trace::SignaturePtr> callers;
  for (const trace::Node* node : graph.nodes) {
    const Signature& signature = *node->signature;
    if (signature.route == Signature::Route::host_call || !signature.functions.empty() ||
        signature.folded || program_borrows_kernel(signature))
      callers.push_back(node->signature);
  }
  return callers;
}

std::exception_ptr claim_host_error(int64_t ticket) {
  const std::lock_guard lock(exchange().mutex);
  const auto entry = exchange().errors.extract(ticket);
  if (entry.empty()) bug("a host call's error was lost");
  return entry.mapped();
}

}  // namespace lazuli::compile
