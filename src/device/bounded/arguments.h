// The symbolic sizes among a boxed call's arguments.
#pragma once

#include <ATen/core/ivalue.h>

#include <span>

#include "device/bounded/tensor.h"

namespace lazuli::device::bounded {

using Arguments = std::span<c10::IValue>;

/// What `change` gives for an argument or an item of a list takes its place. It is told where that
/// is, with an item of -1 outside lists. Lists are copied, never changed.
void transform(Arguments arguments,
               const std::function<c10::IValue(const c10::IValue&, int32_t, int32_t)>& change);

/// Makes plain whatever is no longer open. Returns whether anything still is.
bool drop_settled(Arguments arguments);
/// Replaces the open integers by their real values, and leaves tensors as they are.
void read_integers(Arguments arguments);
/// Settles every size, so that all arguments are plain.
void settle(Arguments arguments);

/// The open size that an integer or a wrapped size stands for.
std::optional<Dim> open_integer(const c10::IValue& value);
/// A plain value of the same kind as such an argument.
c10::IValue integer_like(const c10::IValue& value, int64_t integer);

}  // namespace lazuli::device::bounded
