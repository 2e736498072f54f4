// Bounded shapes: tensors with a size that is known only when the program runs. This is all that
// the rest of the device sees of them.
//
//   count      where a size's value is, and what has been learnt about it since
//   symbols    sizes as PyTorch's SymInts
//   tensor     the TensorImpl that holds such SymInts
//   record     a call with open sizes becomes a node, or else is made again with real sizes
//   rules      views and factories, which PyTorch has written for plain integers
//   sources    the ops that count
#pragma once

#include <atomic>

#include "device/call.h"

namespace lazuli::device::bounded {

inline std::atomic<bool> any_count_made = false;

/// Until a process makes its first count, nothing here costs it more than this test.
inline bool in_use() { return any_count_made.load(std::memory_order_relaxed); }

/// Whether any argument has, or is, a symbolic size.
bool has_symbols(std::span<const c10::IValue> arguments);
Returns record(const trace::Op& op, std::span<c10::IValue> arguments);
/// Null unless the op is one whose result's size can stay open, and the user has asked for that.
std::optional<Returns> try_as_source(const trace::Op& op, std::span<c10::IValue> arguments);
/// The same storage, seen with each open size and stride at its bound.
at::Tensor at_bounds(const at::Tensor& tensor);

/// The calling thread's choice of whether sources give open sizes. Null leaves it to the setting.
std::optional<bool>& sources_chosen();
/// A copy of `tensor` on `device`, whose size along `dim` is open, from 1 to `bound`.
at::Tensor declare(const at::Tensor& tensor, int64_t dim, int64_t bound, c10::Device device);

}  // namespace lazuli::device::bounded
