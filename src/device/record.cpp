#include "device/record.h"

#include <torch/library.h>

#include <mutex>

#include "compile/backend.h"
#include "compile/embedder.h"
#include "device/autograd/lost_gradients.h"
#include "device/bounded/bounded.h"
#include "device/call.h"
#include "device/foreach.h"
#include "device/immediate.h"
#include "device/own_ops/byte_weights.h"
#include "device/storage.h"
#include "device/unedited/mixing.h"
#include "run/capture.h"
#include "run/recipes.h"
#include "run/runtime.h"
#include "trace/infer.h"
#include "trace/recording.h"

namespace lazuli::device {

using trace::Cell;
using trace::Signature;

namespace {

void check_bounds(const Signature& signature, const Call& call) {
  for (size_t i = 0; i < call.offsets.size(); ++i) {
    TORCH_CHECK(call.offsets[i] <= signature.operands[i].last_offset, "A tensor of size ",
                call.operands[i]->sizes(), " given to ", signature.op->name,
                " reaches beyond its storage of ",
                signature.inputs[signature.operands[i].input]->bytes, " bytes.");
  }
}

trace::SignaturePtr signature_of(const Call& call, run::Runtime& runtime,
                                 run::Runtime::Lock& lock) {
  while (true) {
    if (Signature* known = call.is_opaque ? nullptr : runtime.find_signature(lock, call.key())) {
      check_bounds(*known, call);
      return trace::SignaturePtr::reclaim_copy(known);
    }
    trace::SignaturePtr signature = call.new_signature();
    check_bounds(*signature, call);
    if (call.is_opaque) return signature;
    lock.unlock();
    infer(*signature, {call.offsets, call.numbers, call.writes_overlap,
                       compile::Backend::get().target.calls_host, run::add_recipe});
    lock.lock();
    runtime.add_signature(lock, std::move(signature));
  }
}

Returns returns_of(const trace::Node& node, std::span<c10::IValue> arguments,
                   c10::DeviceIndex device) {
  const Signature& signature = *node.signature;
  const trace::CellPtr* next = node.results.begin();
  const auto next_tensor = [&] {
    const trace::CellPtr& cell = *next++;
    return cell ? make_tensor(make_data(cell, device)) : at::Tensor();
  };
  Returns returns;
  for (size_t i = 0; i < signature.list_lengths.size(); ++i) {
    if (const int argument = signature.op->returned_arguments[i]; argument >= 0) {
      returns.push_back(arguments[argument]);
    } else if (signature.list_lengths[i] < 0) {
      returns.emplace_back(next_tensor());
    } else {
      std::vector<at::Tensor> tensors(signature.list_lengths[i]);
      std::ranges::generate(tensors, next_tensor);
      returns.emplace_back(std::move(tensors));
    }
  }
  return returns;
}

void record_boxed(const trace::Op& op, torch::jit::Stack& stack) {
  const size_t count = op.parameters.size();
  Returns returns = record(op, {stack.data() + stack.size() - count, count});
  torch::jit::drop(stack, count);
  for (c10::IValue& returned : returns) stack.push_back(std::move(returned));
}

class Recorder final : public c10::OperatorKernel {
 public:
  explicit Recorder(const trace::Op& op)
      : op_(op), record_(op.name.starts_with("aten::_foreach_") ? record_foreach : record_boxed) {}
  void operator()(const c10::OperatorHandle&, c10::DispatchKeySet, torch::jit::Stack* stack) {
    record_(op_, *stack);
  }

 private:
  const trace::Op& op_;
  void (*record_)(const trace::Op&, torch::jit::Stack&);
};

const std::vector<std::unique_ptr<trace::Op>>& lowered_ops() {
  static const auto& ops = *new auto(trace::lowered_ops());
  return ops;
}

void fallback(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  if (const trace::Op* op = built_in_op(handle)) return record_boxed(*op, *stack);
  record_boxed(trace::Op(handle), *stack);  // users' ops can be deleted, so they are not remembered
}

}  // namespace

bool can_wait(const Signature& signature, const Call& call) {
  return signature.route != Signature::Route::immediate &&
         std::ranges::all_of(signature.preconditions, [&](const lower::Precondition& condition) {
           return condition.holds(call.numbers[condition.number]);
         });
}

trace::SignaturePtr signature_of(const Call& call) {
  run::Runtime& runtime = run::Runtime::of(call.device);
  run::Runtime::Lock lock = runtime.lock();
  return signature_of(call, runtime, lock);
}

Returns record(const trace::Op& op, std::span<c10::IValue> arguments) {
  if (mixes_devices) {
    if (std::optional<Returns> returns = bring_together(op, arguments)) return *returns;
  }
  if (bounded::in_use() && bounded::has_symbols(arguments)) return bounded::record(op, arguments);
  Call call(op, arguments);
  return record(op, arguments, call);
}

Returns record(const trace::Op& op, std::span<c10::IValue> arguments, Call& call) {
  run::Runtime& runtime = run::Runtime::of(call.device);
  const std::string* location =
      compile::Backend::get().settings.keep_locations || run::accounts::are_kept
          ? compile::embedder().user_location()
          : nullptr;
  if (run::accounts::are_kept) run::accounts::add_recorded_op();
  run::Runtime::Lock lock = runtime.lock();
  runtime.make_room(lock);
  trace::SignaturePtr signature = signature_of(call, runtime, lock);
  if (!can_wait(*signature, call)) {
    lock.unlock();
    run::Capture::forbid(text("calls ", op.name, ", which has to run at once"));
    if (std::optional<Returns> returns = bounded::try_as_source(op, arguments)) return *returns;
    return run_immediately(*signature, call, arguments);
  }
  if (!signature->resizes.empty()) {
    lock.unlock();
    for (const auto& [operand, layout] : signature->resizes)
      resize_out(*call.operands[operand], layout->sizes, layout->strides);
    return record(op, arguments);
  }
  (signature->route == Signature::Route::lowered ? op.calls : op.host_calls)->add();
  runtime.raise_unreported(lock);
  if (trace::failed_input(*signature, call.slots) != nullptr) {
    restart_lost_gradient(op, call);
    if (const Cell* failed = trace::failed_input(*signature, call.slots))
      runtime.raise(lock, *failed);
  }
  if (run::Capture* capture = run::Capture::current()) {
    for (const at::Tensor* operand : call.operands) capture->meet(operand->storage());
  }
  std::unique_ptr<trace::Node> node = trace::make_node(std::move(signature), call.slots);
  node->offsets = std::move(call.offsets);
  node->numbers = std::move(call.numbers);
  node->location = location;
  Returns returns = returns_of(*node, arguments, call.device);
  read_weights_as_bytes(*node, runtime, lock);
  runtime.append(lock, std::move(node), call.slots);
  return returns;
}

const trace::Op* built_in_op(const c10::OperatorHandle& handle) {
  static std::mutex mutex;
  static auto& known = *new std::unordered_map<c10::OperatorHandle, const trace::Op*>;
  const std::lock_guard lock(mutex);
  if (known.empty()) {
    for (const std::unique_ptr<trace::Op>& op : lowered_ops()) known.emplace(op->handle, op.get());
  }
  if (const auto found = known.find(handle); found != known.end()) return found->second;
  auto op = std::make_unique<trace::Op>(handle);
  return op->built_in ? known[handle] = op.release() : nullptr;
}

void register_recorder() {
  const auto library = [](const std::string& space) {
    return new torch::Library(torch::Library::IMPL, space, c10::DispatchKey::XLA, __FILE__,
                              __LINE__);
  };
  static torch::Library& aten = *library("aten");
  static torch::Library& ours = *library("lazuli");
  static torch::Library& all = *library("_");
  for (const std::unique_ptr<trace::Op>& op : lowered_ops()) {
    if (op->handle.hasKernelForDispatchKey(c10::DispatchKey::XLA)) continue;  // one written by hand
    (op->name.starts_with("aten::") ? aten : ours)
        .impl(c10::toString(op->handle.operator_name()).c_str(),
              torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Recorder>(*op)));
  }
  all.fallback(torch::CppFunction::makeFromBoxedFunction<fallback>());
}

}  // namespace lazuli::device
