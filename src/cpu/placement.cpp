#include "cpu/placement.h"
#include <optional>
#include "hlo/elementwise.h"

namespace lazuli::cpu {
namespace {

Placement dense(Value x) {
  Ints strides(x.rank(), 1);
  for (int64_t i = x.rank() - 1; i > 0; --i) strides[i - 1] = strides[i] * x.dim(i).bound();
  return {x, 0, strides};
}

Placement trace_back(Value x) {
  const Instruction& source = x.instruction();
  if (const auto* strewn = source.as<Strewn>()) {
    int64_t extent = 1;
    for (int64_t i = 0; i < x.rank(); ++i) extent += (x.size(i) - 1) * strewn->strides[i];
    return {emit(Strewn::memory, {x}, {x.dtype(), {extent}}), 0, strewn->strides};
  }
  if (source.operands.empty()) return dense(x);
  if (source.opcode == "stablehlo.transpose") {
    Placement whole = trace_back(source.operands[0]);
    whole.strides = pick(whole.strides, source.ints("permutation"));
    return whole;
  }
  if (source.opcode == "stablehlo.reshape") {
    const Placement whole = trace_back(source.operands[0]);
    const auto strides =
        reshaped_strides(bounds(source.operands[0].shape()), whole.strides, bounds(x.shape()));
    return strides ? Placement{whole.storage, whole.offset, *strides} : dense(x);
  }
  if (source.opcode == "stablehlo.broadcast_in_dim") {
    const Value small = source.operands[0];
    const Placement whole = trace_back(small);
    Ints strides(x.rank(), 0);
    for (int64_t i = 0; i < small.rank(); ++i) {
      if (small.dim(i) != 1) strides[source.ints("broadcast_dimensions")[i]] = whole.strides[i];
    }
    return {whole.storage, whole.offset, strides};
  }
  if (source.opcode == "stablehlo.slice") {
    Placement whole = trace_back(source.operands[0]);
    // XLA would compute only the slice of an array that nothing else reads.
    if (whole.storage.instruction().opcode != opcode::argument &&
        whole.storage.count().bound() > 8 * x.count().bound()) {
      return dense(x);
    }
    for (int64_t i = 0; i < x.rank(); ++i) {
      whole.offset += source.ints("start_indices")[i] * whole.strides[i];
      whole.strides[i] *= source.ints("strides")[i];
    }
    return whole;
  }
  return dense(x);
}

}  // namespace

std::optional<Ints> reshaped_strides(const Ints& sizes, const Ints& strides, const Ints& shape) {
  Ints result(shape.size());
  int64_t next = std::ssize(sizes) - 1;
  int64_t left = 1;  // elements of the old axes so far that no new axis has taken
  int64_t stride = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    for (; left % shape[axis] != 0; left *= sizes[next--]) {
      if (left == 1) stride = strides[next];
      if (sizes[next] != 1 && strides[next] != stride * left) return std::nullopt;
    }
    result[axis] = stride;
    stride *= shape[axis];
    left /= shape[axis];
  }
  return result;
}

Placement place(Value x, const Ints& axes, DType dtype) {
  Placement found = trace_back(x);
  const auto is_long = [&](int64_t axis) { return x.dim(axis) != 1; };
  const auto is_contiguous = [&](int64_t axis) {
    return is_long(axis) && found.strides[axis] == 1;
  };
  if (std::ranges::any_of(axes, is_long) && std::ranges::none_of(axes, is_contiguous)) {
    found = dense(x);
  }
  if (!is_long(x.rank() - 1)) found.strides.back() = 1;
  // A conversion is a copy, which should be of no more than is needed.
  if (x.dtype() != dtype && found.storage.count().bound() > 4 * x.count().bound()) found = dense(x);
  found.storage = cast(found.storage, dtype);
  return found;
}

Placement place_rows(Value x) { return place(x, {x.rank() - 1}, x.dtype()); }

Value storage_of(Value x) { return trace_back(x).storage; }

}  // namespace lazuli::cpu
