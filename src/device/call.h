#pragma once

#include <span>

#include "trace/node.h"
#include "trace/op.h"

namespace lazuli::device {

using Returns = c10::SmallVector<c10::IValue, 3>;

/// One call's arguments, sorted into what goes into its signature and what goes into its node.
class Call {
 public:
  /// Raises if the tensors are on different devices. Index tensors on the CPU are replaced by
  /// copies on the device.
  Call(const trace::Op& op, std::span<c10::IValue> arguments);

  /// For a call whose arguments stand at the bounds of open sizes. `counts` hold their values.
  void add_open_sizes(std::shared_ptr<trace::OpenSizes> open, std::span<trace::Slot* const> counts);

  /// The signature's hash, as the storages are laid out now. Needs the device's lock.
  Hash key() const;
  /// A signature that has yet to be inferred. Needs the device's lock.
  trace::SignaturePtr new_signature() const;

  c10::DeviceIndex device = -1;
  c10::SmallVector<const at::Tensor*, 4> operands;
  c10::SmallVector<trace::Slot*, 4> slots;  // distinct
  c10::SmallVector<int64_t, 3> offsets;
  c10::SmallVector<Literal, 2> numbers;
  bool writes_overlap = false;
  bool is_opaque = false;  // the op or an argument is unknown, so no signature is kept

 private:
  void add(const c10::IValue& value, trace::Hole hole);
  void add_tensor(const at::Tensor& tensor, trace::Hole hole);
  void add_host_tensor(const at::Tensor& tensor, trace::Hole hole);
  void add_number(Literal number, trace::Hole hole);
  void add_constant(const c10::IValue& value);
  int32_t input_for(trace::Slot* slot);
  void find_device();
  void find_overlaps();

  const trace::Op& op_;
  std::span<c10::IValue> arguments_;
  Hash key_;
  std::shared_ptr<trace::OpenSizes> open_;
  c10::SmallVector<trace::Hole, 6> holes_;
  c10::SmallVector<int32_t, 4> inputs_;  // of the operands
  std::unique_ptr<std::unordered_map<trace::Slot*, int32_t>> many_slots_;
};

}  // namespace lazuli::device
