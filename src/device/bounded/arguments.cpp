#include "device/bounded/arguments.h"

#include <ATen/ScalarOps.h>

#include "device/bounded/bounded.h"

namespace lazuli::device::bounded {
namespace {

/// Kernels refuse a list of SymInts even if all are plain.
bool is_settled_list(const c10::IValue& list, c10::ArrayRef<c10::IValue> items) {
  return list.isSymIntList() && std::ranges::all_of(items, &c10::IValue::isInt);
}

bool is_symbol(const c10::IValue& value) {
  if (value.isTensor()) return is_symbolic(value.toTensor()) || is_wrapped_size(value.toTensor());
  if (value.isList()) {
    const c10::ArrayRef<c10::IValue> items = value.toListRef();
    return std::ranges::any_of(items, is_symbol) || is_settled_list(value, items);
  }
  if (value.isSymInt()) return is_ours(*value.toSymInt().toSymNode());
  if (value.isSymFloat()) return is_ours(*value.toSymFloat().toSymNodeImpl());
  return value.isSymBool() && is_ours(*value.toSymBool().toSymNodeImpl());
}

c10::IValue with_items(const c10::IValue& list, const std::vector<c10::IValue>& items) {
  c10::impl::GenericList changed(is_settled_list(list, items) ? c10::TypePtr(c10::IntType::get())
                                                              : list.toList().elementType());
  for (const c10::IValue& item : items) changed.push_back(item);
  return changed;
}

}  // namespace

bool has_symbols(std::span<const c10::IValue> arguments) {
  return std::ranges::any_of(arguments, is_symbol);
}

void transform(Arguments arguments,
               const std::function<c10::IValue(const c10::IValue&, int32_t, int32_t)>& change) {
  for (int32_t i = 0; i < std::ssize(arguments); ++i) {
    c10::IValue& argument = arguments[i];
    if (!is_symbol(argument)) continue;
    if (!argument.isList()) {
      argument = change(argument, i, -1);
      continue;
    }
    std::vector<c10::IValue> items = argument.toListRef().vec();
    for (int32_t item = 0; item < std::ssize(items); ++item) {
      if (is_symbol(items[item])) items[item] = change(items[item], i, item);
    }
    argument = with_items(argument, items);
  }
}

std::optional<Dim> open_integer(const c10::IValue& value) {
  if (value.isSymInt()) return dim_of(value.toSymInt());
  return value.isTensor() ? size_wrapped_in(value.toTensor()) : std::nullopt;
}

c10::IValue integer_like(const c10::IValue& value, int64_t integer) {
  if (!value.isTensor()) return integer;
  return at::native::wrapped_scalar_tensor(integer);
}

bool drop_settled(Arguments arguments) {
  transform(arguments, [](const c10::IValue& value, int32_t, int32_t) -> c10::IValue {
    if (value.isSymFloat()) return value.toSymFloat().guard_float(__FILE__, __LINE__);
    if (value.isSymBool()) return value.toSymBool().guard_bool(__FILE__, __LINE__);
    if (const std::optional<Dim> size = open_integer(value)) {
      return size->is_open() ? value : integer_like(value, size->fixed());
    }
    const at::Tensor& tensor = value.toTensor();
    if (!is_symbolic(tensor)) return strided(tensor, view_of(tensor));  // only marked as wrapped
    if (!is_open(view_of(tensor))) make_plain(tensor);
    return value;
  });
  return has_symbols(arguments);
}

void read_integers(Arguments arguments) {
  transform(arguments, [](const c10::IValue& value, int32_t, int32_t) {
    const std::optional<Dim> size = open_integer(value);
    return size ? integer_like(value, real_size(*size)) : value;
  });
}

void settle(Arguments arguments) {
  transform(arguments, [](const c10::IValue& value, int32_t, int32_t) {
    if (const std::optional<Dim> size = open_integer(value)) settle(*size);
    if (value.isTensor()) settle(value.toTensor());
    return value;
  });
  drop_settled(arguments);
}

}  // namespace lazuli::device::bounded
