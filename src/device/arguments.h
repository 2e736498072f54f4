#pragma once

#include <ATen/core/ivalue.h>

namespace lazuli::device {

/// The value, with `change` applied to each of its tensors that is defined. A list is copied.
template <class Change>
c10::IValue with_each_tensor(const c10::IValue& value, const Change& change) {
  if (value.isTensor())
    return value.toTensor().defined() ? c10::IValue(change(value.toTensor())) : value;
  if (!value.isList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) list.set(i, with_each_tensor(list.get(i), change));
  return list;
}

/// The first of its tensors that is defined and passes the test, or null.
template <class Test>
const at::Tensor* find_tensor(const c10::IValue& value, const Test& test) {
  if (value.isTensor())
    return value.toTensor().defined() && test(value.toTensor()) ? &value.toTensor() : nullptr;
  if (!value.isList()) return nullptr;
  for (const c10::IValue& item : value.toListRef()) {
    if (const at::Tensor* found = find_tensor(item, test)) return found;
  }
  return nullptr;
}

inline const at::Tensor* first_on_device(const c10::IValue& value) {
  return find_tensor(value, [](const at::Tensor& tensor) { return tensor.is_xla(); });
}

}  // namespace lazuli::device
