// Tensors as lowerings see them, and the order in memory that PyTorch gives to results.
#pragma once

#include <optional>

#include "hlo/value.h"

namespace lazuli::lower {

using namespace hlo;  // NOLINT(google-build-using-namespace): lowerings read as mathematics

/// A Value with the strides that PyTorch shows for it. The strides never change the values; they
/// decide only the strides of results.
struct Tensor : Value {
  Tensor() = default;
  /// Contiguous.
  Tensor(Value value) : Value(value) {}
  Tensor(Value value, Ints strides) : Value(value), strides_(std::move(strides)) {}

  Ints strides() const;

 private:
  std::optional<Ints> strides_;
};

using Tensors = std::vector<Tensor>;

/// Numbered as c10::MemoryFormat.
enum class MemoryFormat : uint8_t { contiguous, preserve, channels_last, channels_last_3d };

/// The strides of a dense array whose axes lie in `order`, outermost first.
Ints dense_strides(const Ints& sizes, const Ints& order);
/// The axes from the largest stride to the smallest.
Ints memory_order(const Ints& strides);
/// Whether the elements fill a block of memory, each once.
bool is_dense(const Ints& sizes, const Ints& strides);

/// What `Tensor::suggest_memory_format` says.
MemoryFormat memory_format_of(const Tensor& x);

Tensor in_order(Value result, const Ints& order);
Tensor in_format(Value result, MemoryFormat format);
/// For convolutions, pooling and normalisations: channels last if `like` is.
Tensor in_format_of(Value result, const Tensor& like);
/// For `clone` and `*_like`: as `format` says, by default in the order of `like`.
Tensor preserving(Value result, const Tensor& like, std::optional<MemoryFormat> format = {});
/// For elementwise ops: the order that TensorIterator derives from the operands.
Tensor like_operands(Value result, const Tensors& operands);

}  // namespace lazuli::lower
