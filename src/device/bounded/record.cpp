// A call with open sizes is recorded as the plain call at their bounds, plus a note of what is
// open.
#include "device/record.h"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>

#include "device/bounded/arguments.h"
#include "device/bounded/bounded.h"
#include "device/bounded/rules.h"
#include "device/storage.h"
#include "run/capture.h"
#include "trace/open_sizes.h"

namespace lazuli::device::bounded {
namespace {

using trace::Signature;

/// A tensor that grows by `cat` from step to step would otherwise depend on ever more of them.
constexpr size_t most_counts = 256;

class OpenCall {
 public:
  OpenCall(const trace::Op& op, Arguments arguments)
      : op_(op), arguments_(arguments), stand_ins_(arguments.begin(), arguments.end()) {
    transform(stand_ins_, [&](const c10::IValue& value, int32_t argument, int32_t item) {
      if (const std::optional<Dim> size = open_integer(value)) {
        open_->integers.push_back({argument, item, numbered(*size)});
        return integer_like(value, size->bound());
      }
      return c10::IValue(stand_in(value.toTensor(), op.parameters[argument].written));
    });
  }

  /// Null if it has taken sizes to be equal, and the call has to be looked at again.
  std::optional<Returns> record() {
    Call call(op_, stand_ins_);
    for (const at::Tensor* operand : call.operands) {
      const auto found = views_.find(operand->unsafeGetTensorImpl());
      open_->views.push_back(found == views_.end() ? std::nullopt : std::optional(found->second));
    }
    std::vector<trace::Slot*> slots;
    for (const hlo::FactorPtr& count : counts_) {
      const at::Tensor& holder = static_cast<const Count&>(*count).holder;
      if (holder.device().index() != call.device) throw hlo::NeedsFixedSize();
      slots.push_back(&slot_of(holder.storage()));
    }
    call.add_open_sizes(open_, slots);

    const trace::SignaturePtr signature = signature_of(call);
    if (!can_wait(*signature, call) || !signature->resizes.empty()) throw hlo::NeedsFixedSize();
    for (const auto& [a, b] : signature->open->assumptions) require_equal(actual(a), actual(b));
    if (!signature->open->assumptions.empty()) return std::nullopt;
    return opened(device::record(op_, stand_ins_, call), *signature);
  }

 private:
  /// In terms of the signature's counts.
  Dim numbered(const Dim& size) {
    return substituted(size, [&](const hlo::FactorPtr& count) {
      const size_t number = std::ranges::find(counts_, count) - counts_.begin();
      if (number == counts_.size()) {
        if (number == most_counts) throw hlo::NeedsFixedSize();
        counts_.push_back(count);
        open_->counts.push_back(
            hlo::numbered_count(static_cast<int64_t>(number), count->least, count->bound));
      }
      return open_->counts[number];
    });
  }

  /// The inverse.
  Dim actual(const Dim& size) const {
    return substituted(size,
                       [&](const hlo::FactorPtr& count) { return size_of(counts_[count->id]); });
  }

  at::Tensor stand_in(const at::Tensor& tensor, bool is_written) {
    at::Tensor plain = at_bounds(tensor);
    const size_t reach = at::detail::computeStorageNbytes(plain.sizes(), plain.strides(),
                                                          plain.itemsize(), plain.storage_offset());
    if (reach > plain.storage().nbytes() || plain.is_conj() || plain.is_neg() ||
        (is_written && at::has_internal_overlap(plain) == at::MemOverlap::Yes)) {
      throw hlo::NeedsFixedSize();
    }
    OpenView view = view_of(tensor);
    for (Dim& size : view.sizes) size = numbered(size);
    for (Dim& stride : view.strides) stride = numbered(stride);
    view.offset = view.offset.is_open() ? numbered(view.offset) : 0;
    views_.emplace(plain.unsafeGetTensorImpl(), std::move(view));
    return plain;
  }

  /// Gives the new tensors their open sizes, and returns the caller's own for the others.
  Returns opened(Returns returns, const Signature& signature) const {
    auto next_shape = signature.open->results.begin();
    const auto open = [&](const at::Tensor& plain) {
      Shape sizes = *next_shape++;
      if (!hlo::is_open(sizes)) return plain;
      for (Dim& size : sizes) size = actual(size);
      const hlo::Ints order = lower::memory_order(plain.strides().vec());
      return strided(plain, {sizes, lower::dense_open_strides(sizes, order), 0});
    };
    for (size_t i = 0; i < returns.size(); ++i) {
      if (const int argument = op_.returned_arguments[i]; argument >= 0) {
        returns[i] = arguments_[argument];
      } else if (returns[i].isTensor()) {
        returns[i] = open(returns[i].toTensor());
      } else {
        std::vector<at::Tensor> tensors = returns[i].toTensorVector();
        for (at::Tensor& tensor : tensors) tensor = open(tensor);
        returns[i] = std::move(tensors);
      }
    }
    return returns;
  }

  const trace::Op& op_;
  Arguments arguments_;
  std::vector<c10::IValue> stand_ins_;
  std::shared_ptr<trace::OpenSizes> open_ = std::make_shared<trace::OpenSizes>();
  std::vector<hlo::FactorPtr> counts_;
  std::unordered_map<const c10::TensorImpl*, OpenView> views_;  // of the stand-ins
};

bool is_on_device(const c10::IValue& value) {
  if (value.isList()) return std::ranges::any_of(value.toListRef(), is_on_device);
  if (!value.isTensor()) return value.isDevice();
  return value.toTensor().defined() && value.toTensor().is_xla() &&
         !is_wrapped_size(value.toTensor());
}

/// For a call such as `on_cpu / size`, which only its wrapped size has brought to the device.
Returns call_elsewhere(const trace::Op& op, Arguments arguments) {
  read_integers(arguments);
  torch::jit::Stack stack(arguments.begin(), arguments.end());
  op.handle.callBoxed(stack);
  return {stack.begin(), stack.end()};
}

}  // namespace

Returns record(const trace::Op& op, Arguments arguments) {
  if (std::ranges::none_of(arguments, is_on_device)) return call_elsewhere(op, arguments);
  try {
    while (drop_settled(arguments)) {
      run::Capture::forbid("uses a bounded size");
      if (std::optional<Returns> returns = try_as_source(op, arguments)) return *returns;
      if (op.lowering == nullptr) throw hlo::NeedsFixedSize();
      if (std::optional<Returns> returns = OpenCall(op, arguments).record()) return *returns;
    }
  } catch (const hlo::NeedsFixedSize&) {
    op_without_rule(op.name);
    settle(arguments);
  }
  return device::record(op, arguments);
}

}  // namespace lazuli::device::bounded
