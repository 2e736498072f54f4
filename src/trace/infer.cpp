#include "trace/infer.h"

#include <algorithm>

#include "base/settings.h"
#include "hlo/builder.h"
#include "lower/rules.h"
#include "trace/apply.h"
#include "trace/function.h"
#include "trace/kernel.h"
#include "trace/op.h"
#include "trace/open_sizes.h"
#include "trace/risk.h"

namespace lazuli::trace {
namespace {

const Op::Parameter& parameter_of(const Signature& signature, int32_t operand) {
  return signature.op->parameters[signature.operands[operand].argument];
}

LayoutPtr layout_of(const lower::Tensor& result) {
  if (!result.defined()) return {};
  return dense_layout(torch_type(result.dtype()), hlo::bounds(result.shape()), result.strides());
}

LayoutPtr layout_of(const at::Tensor& result) {
  if (!result.defined()) return {};
  return dense_layout(result.scalar_type(), result.sizes().vec(), result.strides().vec());
}

/// Only an op with a single return has a list among those that we lower.
std::vector<int32_t> lowered_list_lengths(const Signature& signature) {
  const Op& op = *signature.op;
  const auto& returns = op.handle.schema().returns();
  if (returns.size() == 1 && returns[0].type()->kind() == c10::TypeKind::ListType) {
    return {static_cast<int32_t>(signature.results.size())};
  }
  require(std::ranges::count(op.returned_arguments, -1) == std::ssize(signature.results),
          "as many results as the schema has");
  return std::vector<int32_t>(returns.size(), -1);
}

void note_write(Signature& signature, int32_t index, hlo::Value old,
                const lower::Tensor& contents) {
  const lower::View& view = signature.operands[index].view;
  const bool fits = contents.shape() == old.shape();
  if (parameter_of(signature, index).is_out) {
    require(contents.dtype() == view.dtype, "an `out` of the result's type");
    if (!fits) signature.resizes.push_back({index, layout_of(contents)});
  } else {
    require(fits && lower::can_cast(contents.dtype(), view.dtype), "a result that fits in place");
  }
  signature.written_operands.push_back(index);
}

/// Whether the call boils down a view such as `unfold` makes, which XLA would first make whole.
bool reduces_overlapping_windows(const Signature& signature, const lower::Tensors& results) {
  constexpr int64_t many = 1 << 20;
  constexpr int64_t overlap = 8;
  return std::ranges::any_of(signature.operands, [&](const Signature::Operand& operand) {
    int64_t count = 1;
    int64_t extent = 1;
    for (size_t i = 0; i < operand.view.sizes.size(); ++i) {
      if (operand.view.strides[i] != 0) count *= operand.view.sizes[i];
      extent += (operand.view.sizes[i] - 1) * operand.view.strides[i];
    }
    const auto is_small = [&](const lower::Tensor& result) {
      return !result.defined() || result.count().bound() < count / overlap;
    };
    return count >= many && extent < count / overlap && !results.empty() &&
           std::ranges::all_of(results, is_small);
  });
}

void infer_from_lowering(Signature& signature, const FirstCall& call) {
  hlo::Builder builder;
  lower::Context context(carrier_type(signature.default_dtype));
  hlo::Values operands;
  const std::optional<OpenSizes> open =
      signature.open ? std::optional(signature.open->with_parameters(builder)) : std::nullopt;
  for (const Signature::Operand& operand : signature.operands) {
    const lower::OpenView* view = open ? open->view(operands.size()) : nullptr;
    operands.push_back(builder.parameter(
        {operand.view.dtype, view != nullptr ? view->sizes : hlo::shape_of(operand.view.sizes)}));
  }
  const Applied applied = apply_lowering(
      signature, operands,
      [&](int64_t index, DType dtype, bool weak) { return builder.number(index, dtype, weak); },
      open ? &*open : nullptr);
  if (call.can_call_host && !context.reluctance.empty()) decline(context.reluctance);
  if (call.can_call_host)
    require(!reduces_overlapping_windows(signature, applied.results), "windows that lie apart");
  if (open) signature.open->keep_results(applied.results);
  for (const lower::Tensor& result : applied.results)
    signature.results.push_back(layout_of(result));
  signature.list_lengths = lowered_list_lengths(signature);
  for (size_t i = 0; i < applied.contents.size(); ++i) {
    const int32_t index = applied.written_operands[i];
    // Such as the running statistics of a batch norm that is not training, or the gradients
    // that a fused optimizer has no scale for.
    const bool only_read = (!applied.results.empty() || signature.op->returned_arguments.empty()) &&
                           &applied.contents[i].instruction() == &operands[index].instruction();
    if (!only_read) note_write(signature, index, operands[index], applied.contents[i]);
  }
  signature.preconditions = std::move(context.preconditions);
  signature.may_fail = !context.checks.empty();
  note_checks(signature, context.checks, operands);
  if (call.on_lowered != nullptr && !call.writes_overlap && signature.resizes.empty())
    call.on_lowered(signature, operands, applied);
}

void forget_results(Signature& signature) {
  signature.results.clear();
  signature.list_lengths.clear();
  signature.written_operands.clear();
  signature.resizes.clear();
}

bool try_lowering(Signature& signature, const FirstCall& call) {
  if (signature.op->lowering == nullptr) return false;
  try {
    if (signature.open) {
      signature.open->assume_what_it_takes([&] {
        forget_results(signature);
        infer_from_lowering(signature, {});
      });
    } else {
      infer_from_lowering(signature, call);
    }
    return true;
  } catch (const std::exception& reason) {  // Declined, or an index past a list that is too short
    static const bool logs = log_level("lower") >= 5;
    if (logs)
      log_line("lower", text(signature.op->name, " goes to the CPU kernel: ", reason.what()));
    forget_results(signature);
    return false;
  }
}

/// Zeros are valid indices, and ones valid pivots, which are the usual reason for int32. Some ops
/// refuse zeros as weights or rates, so a second trial has ones for those.
c10::Storage dummy_data(const Layout& layout, bool second_trial) {
  c10::Storage storage = zeros_on_host(layout.bytes);
  if (second_trial ? c10::isFloatingType(layout.dtype) : layout.dtype == c10::kInt) {
    host_tensor(storage, layout.dtype, layout.sizes, layout.strides).fill_(1);
  }
  return storage;
}

std::optional<KernelRun> try_kernel(const Signature& signature, const FirstCall& call) {
  const PlainDispatch plain;
  for (const bool second_trial : {false, true}) {
    try {
      std::vector<c10::Storage> storages;
      for (const LayoutPtr& input : signature.inputs)
        storages.push_back(dummy_data(*input, second_trial));
      return run_kernel(signature, storages, call.offsets, call.numbers);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the real call will raise it
    }
  }
  return std::nullopt;
}

bool infer_from_kernel(Signature& signature, const KernelRun& run) {
  for (const at::Tensor& result : run.new_tensors(*signature.op)) {
    if (result.defined() &&
        (result.layout() != c10::kStrided || result.is_quantized() || result.is_nested())) {
      return false;
    }
    signature.results.push_back(layout_of(result));
  }
  for (const c10::IValue& returned : run.returns) {
    signature.list_lengths.push_back(
        returned.isList() ? static_cast<int32_t>(returned.toListRef().size()) : -1);
  }
  signature.written_operands = writable_operands(signature);
  for (const int32_t index : signature.written_operands) {
    if (run.operands[index].sizes() == signature.operands[index].view.sizes) continue;
    if (!parameter_of(signature, index).is_out) return false;
    signature.resizes.push_back({index, layout_of(run.operands[index])});
  }
  signature.may_fail = true;
  return true;
}

int64_t bytes_of(const Signature::Operand& operand) {
  return hlo::product(operand.view.sizes) * byte_size(operand.view.dtype);
}

void summarise(Signature& signature) {
  std::vector<int32_t> users(signature.inputs.size());
  for (const LayoutPtr& result : signature.results)
    signature.bytes_moved += result ? result->bytes : 0;
  // Such as an embedding, which reads no more of its table than it gives.
  const std::string& name = signature.op->name;
  const bool looks_up = signature.written_operands.empty() &&
                        (name == "aten::embedding" || name == "aten::index_select" ||
                         name == "aten::index" || name == "aten::gather");
  const int64_t most_read = looks_up ? signature.bytes_moved : INT64_MAX;
  for (const Signature::Operand& operand : signature.operands) {
    ++users[operand.input];
    const bool is_table = &operand == signature.operands.data();
    signature.bytes_moved += is_table ? std::min(bytes_of(operand), most_read) : bytes_of(operand);
  }
  std::vector<bool> listed(signature.inputs.size());
  for (const int32_t index : signature.written_operands) {
    const Signature::Operand& operand = signature.operands[index];
    if (listed[operand.input]) continue;
    listed[operand.input] = true;
    const bool replaces_all = signature.route == Signature::Route::lowered && !signature.open &&
                              parameter_of(signature, index).old_value_unused &&
                              users[operand.input] == 1 &&
                              bytes_of(operand) == signature.inputs[operand.input]->bytes &&
                              lower::is_dense(operand.view.sizes, operand.view.strides);
    signature.writes.push_back({operand.input, replaces_all});
  }
}

/// A lowering that leaves the call to the CPU kernel only for speed still knows what it checks.
void note_risk_on_host(Signature& signature) {
  Signature lowered = signature;
  forget_results(lowered);
  if (try_lowering(lowered, {}) && lowered.preconditions.empty()) {
    signature.risk = lowered.risk;
    signature.demands = lowered.demands;
  } else {
    signature.risk = is_collective(signature) ? Signature::Risk::none : Signature::Risk::running_it;
  }
}

Signature::Route choose_route(Signature& signature, const FirstCall& call) {
  const Op& op = *signature.op;
  if (try_lowering(signature, call)) {
    if (!call.writes_overlap || try_kernel(signature, call)) return Signature::Route::lowered;
  } else if (op.built_in && op.has_static_results && call.can_call_host && !signature.open) {
    const std::optional<KernelRun> run = try_kernel(signature, call);
    if (run && infer_from_kernel(signature, *run)) return Signature::Route::host_call;
  }
  forget_results(signature);
  return Signature::Route::immediate;
}

}  // namespace

void infer(Signature& signature, const FirstCall& call) {
  signature.route = choose_route(signature, call);
  if (signature.route == Signature::Route::host_call) note_risk_on_host(signature);
  if (signature.route == Signature::Route::lowered) signature.functions = called_by(signature);
  signature.positions = positions_of(signature);
  summarise(signature);
}

}  // namespace lazuli::trace
