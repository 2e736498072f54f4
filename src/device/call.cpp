#include "device/call.h"

#include <ATen/MemoryOverlap.h>
#include <c10/core/DefaultDtype.h>

#include <bit>

#include "device/arguments.h"
#include "device/generator.h"
#include "device/storage.h"
#include "trace/kernel.h"
#include "trace/open_sizes.h"

namespace lazuli::device {

using trace::Hole;

namespace {

/// Told apart in the key, so that no two lists of arguments give the same words.
enum Mark : uint8_t {
  none,
  undefined,
  integer,
  real,
  boolean,
  complex,
  string,
  list,
  on_device,
  first_hole
};

bool is_list_of_indices(const c10::IValue& value) { return value.isOptionalTensorList(); }

void upload_indices(c10::IValue& argument, c10::Device device) {
  const auto is_on_host = [](const c10::IValue& item) {
    return item.isTensor() && item.toTensor().defined() && item.toTensor().is_cpu();
  };
  if (std::ranges::none_of(argument.toListRef(), is_on_host)) return;
  c10::impl::GenericList moved = argument.toList().copy();
  for (size_t i = 0; i < moved.size(); ++i) {
    if (is_on_host(moved.get(i))) moved.set(i, moved.get(i).toTensor().to(device));
  }
  argument = moved;
}

int64_t extent(const at::Tensor& tensor) {
  int64_t last = 0;
  for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.sizes()[d] - 1) * tensor.strides()[d];
  return last + 1;
}

trace::Signature::Operand describe_operand(const at::Tensor& tensor, const trace::Layout& storage) {
  const auto capacity = storage.bytes / static_cast<int64_t>(tensor.itemsize());
  return {.dtype = tensor.scalar_type(),
          .view = {trace::carrier_type(tensor.scalar_type()), tensor.sizes().vec(),
                   tensor.strides().vec(), tensor.is_conj(), tensor.is_neg()},
          .last_offset = tensor.numel() == 0 ? std::numeric_limits<int64_t>::max()
                                             : capacity - extent(tensor)};
}

}  // namespace

Call::Call(const trace::Op& op, std::span<c10::IValue> arguments)
    : is_opaque(!op.built_in), op_(op), arguments_(arguments), key_(op.hash) {
  find_device();
  key_.add(static_cast<uint64_t>(c10::get_default_dtype_as_scalartype()));
  for (int32_t i = 0; i < std::ssize(arguments); ++i) {
    if (!arguments[i].isList()) {
      add(arguments[i], {.argument = i});
      continue;
    }
    if (is_list_of_indices(arguments[i])) upload_indices(arguments[i], {c10::kXLA, device});
    const c10::ArrayRef<c10::IValue> items = arguments[i].toListRef();
    key_.add(list + (items.size() << 8));
    for (int32_t item = 0; item < std::ssize(items); ++item)
      add(items[item], {.argument = i, .item = item});
  }
  find_overlaps();
}

void Call::find_device() {
  for (const c10::IValue& argument : arguments_) {
    if (const at::Tensor* tensor = first_on_device(argument)) {
      device = tensor->device().index();
      return;
    }
  }
  const auto named = std::ranges::find_if(arguments_, &c10::IValue::isDevice);
  device = named == arguments_.end() ? current_index() : index_of(named->toDevice());
}

void Call::add(const c10::IValue& value, Hole hole) {
  const trace::Op::Parameter& parameter = op_.parameters[hole.argument];
  if (value.isTensor()) {
    add_tensor(value.toTensor(), hole);
  } else if (parameter.is_generator) {
    hole.kind = Hole::Kind::generator;
    hole.dtype = c10::kLong;
    add_number(next_random_key(value.toOptional<at::Generator>(), {c10::kXLA, device}), hole);
  } else if (parameter.input_number && value.isScalar() &&
             !(value.isInt() && value.toInt() == parameter.default_integer)) {
    const Literal number = trace::to_literal(value.toScalar());
    hole.kind = Hole::Kind::number;
    hole.dtype = trace::torch_type(number.dtype());
    add_number(number, hole);
  } else {
    add_constant(value);
  }
}

void Call::add_number(Literal number, Hole hole) {
  key_.add(first_hole + static_cast<int>(hole.kind) + (static_cast<int>(hole.dtype) << 8));
  hole.index = static_cast<int32_t>(numbers.size());
  holes_.push_back(hole);
  numbers.push_back(number);
}

void Call::add_constant(const c10::IValue& value) {
  if (value.isNone()) {
    key_.add(none);
  } else if (value.isInt()) {
    key_.add(Hash(integer, value.toInt()));
  } else if (value.isBool()) {
    key_.add(boolean + (static_cast<int>(value.toBool()) << 8));
  } else if (value.isDouble()) {
    key_.add(Hash(real, std::bit_cast<uint64_t>(value.toDouble())));
  } else if (value.isComplexDouble()) {
    key_.add(complex);
    key_.add(Hash(std::bit_cast<uint64_t>(value.toComplexDouble().real()),
                  std::bit_cast<uint64_t>(value.toComplexDouble().imag())));
  } else if (value.isString()) {
    key_.add(string);
    key_.add(value.toStringRef());
  } else if (value.isDevice()) {
    key_.add(on_device);
  } else {
    is_opaque = true;
  }
}

void Call::add_host_tensor(const at::Tensor& tensor, Hole hole) {
  if (tensor.is_cpu() && !op_.built_in) return;  // its kernel gets the tensor as it is
  TORCH_CHECK(tensor.is_cpu() && tensor.dim() == 0 && !op_.parameters[hole.argument].written,
              "Expected all tensors to be on the same device, but found at least two devices, xla:",
              static_cast<int>(device), " and ", tensor.device(), "! (when checking argument `",
              op_.handle.schema().arguments()[hole.argument].name(), "` of ", op_.name, ")");
  const bool is_wrapped = tensor.unsafeGetTensorImpl()->is_wrapped_number();
  hole.kind = is_wrapped ? Hole::Kind::wrapped_number : Hole::Kind::host_scalar;
  hole.dtype = tensor.scalar_type();
  if (is_wrapped && hole.dtype == c10::kDouble) {
    add_number(*tensor.const_data_ptr<double>(), hole);
  } else {
    const trace::PlainDispatch plain;
    add_number(trace::to_literal(tensor.item()), hole);
  }
}

int32_t Call::input_for(trace::Slot* slot) {
  constexpr int32_t few = 16;  // beyond these, searching would make long lists quadratic
  const auto count = static_cast<int32_t>(slots.size());
  for (int32_t i = 0; i < std::min(count, few); ++i) {
    if (slots[i] == slot) return i;
  }
  if (count >= few) {
    if (!many_slots_) many_slots_ = std::make_unique<decltype(many_slots_)::element_type>();
    if (const auto [entry, is_new] = many_slots_->try_emplace(slot, count); !is_new)
      return entry->second;
  }
  slots.push_back(slot);
  return count;
}

void Call::add_tensor(const at::Tensor& tensor, Hole hole) {
  if (!tensor.defined()) return key_.add(undefined);
  if (!tensor.is_xla() || tensor.device().index() != device) return add_host_tensor(tensor, hole);
  const int32_t input = input_for(&slot_of(tensor.storage()));
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  key_.add(first_hole + (static_cast<uint64_t>(tensor.scalar_type()) << 8) +
           (uint64_t{tensor.is_conj()} << 16) + (uint64_t{tensor.is_neg()} << 17) +
           (sizes.size() << 18) + (static_cast<uint64_t>(input) << 32));
  for (size_t d = 0; d < sizes.size(); ++d) key_.add(Hash(sizes[d], strides[d]));
  hole.index = static_cast<int32_t>(operands.size());
  holes_.push_back(hole);
  operands.push_back(&tensor);
  inputs_.push_back(input);
  offsets.push_back(tensor.storage_offset());
}

// How the written tensors overlap goes into the key; the CPU kernel then says once if it minds.
void Call::find_overlaps() {
  for (const Hole& hole : holes_) {
    if (hole.kind != Hole::Kind::operand || !op_.parameters[hole.argument].written) continue;
    const at::Tensor& written = *operands[hole.index];
    if (at::has_internal_overlap(written) == at::MemOverlap::Yes) writes_overlap = true;
    if (slots.size() == operands.size() || hole.item >= 0) continue;
    for (int32_t other = 0; other < std::ssize(operands); ++other) {
      if (other == hole.index || inputs_[other] != inputs_[hole.index]) continue;
      const at::MemOverlapStatus status = at::get_overlap_status(written, *operands[other]);
      key_.add(static_cast<uint64_t>(status));
      if (status == at::MemOverlapStatus::Full || status == at::MemOverlapStatus::Partial)
        writes_overlap = true;
    }
  }
}

void Call::add_open_sizes(std::shared_ptr<trace::OpenSizes> open,
                          std::span<trace::Slot* const> counts) {
  key_.add(open->hash());
  open_ = std::move(open);
  slots.append(counts.begin(), counts.end());
}

Hash Call::key() const {
  Hash key = key_;
  for (const trace::Slot* slot : slots) key.add(slot->cell->layout->hash);
  return key;
}

trace::SignaturePtr Call::new_signature() const {
  auto signature = c10::make_intrusive<trace::Signature>();
  signature->op = &op_;
  signature->hash = key();
  if (open_) signature->open = std::make_shared<trace::OpenSizes>(*open_);
  signature->default_dtype = c10::get_default_dtype_as_scalartype();
  signature->holes.assign(holes_.begin(), holes_.end());
  for (const trace::Slot* slot : slots) signature->inputs.push_back(slot->cell->layout);
  for (const c10::IValue& argument : arguments_) {
    if (argument.isDevice()) {
      signature->arguments.emplace_back(c10::Device(c10::kCPU));
    } else {
      signature->arguments.push_back(argument.isList() ? argument.toList().copy() : argument);
    }
  }
  for (const Hole& hole : holes_) {
    c10::IValue& argument = signature->arguments[hole.argument];
    if (hole.item < 0) {
      argument = c10::IValue();
    } else if (hole.kind != Hole::Kind::number) {
      argument.toList().set(hole.item, at::Tensor());
    }
    if (hole.kind != Hole::Kind::operand) continue;
    const int32_t input = inputs_[hole.index];
    auto& operand = signature->operands.emplace_back(
        describe_operand(*operands[hole.index], *signature->inputs[input]));
    operand.input = input;
    operand.argument = hole.argument;
  }
  return signature;
}

}  // namespace lazuli::device
