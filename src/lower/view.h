// Reading and writing a storage through strides. A storage's value is an array of any shape whose
// row-major order is the order in memory.
#pragma once

#include "lower/tensor.h"

namespace lazuli::lower {

/// How a tensor sees its storage, apart from where it starts.
struct View {
  DType dtype{};
  Ints sizes, strides;
  bool conjugate = false, negative = false;
};

/// Where a view starts, in its own elements.
struct Offset {
  int64_t now = 0;
  /// An s64 scalar, if the program is to serve other offsets too: all with the same `access_kind`.
  Value moving;
};

Value read_view(Value storage, const View& view, const Offset& offset);
/// The storage's new value.
Value write_view(Value storage, const View& view, const Offset& offset, Value contents);

/// Which of a few ways of access the view gets at this offset.
int access_kind(int64_t storage_bytes, const View& view, int64_t offset);

}  // namespace lazuli::lower
