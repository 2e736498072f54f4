// Views whose sizes, strides or offset are open.
//
// A storage has room for the bounds, but holds its elements where the CPU would, without padding
// between them. So the interpreter and plain views need to know nothing of bounds. Within a
// program, `reflow` goes from one padded array to the next without passing through that form.
#pragma once

#include "lower/view.h"

namespace lazuli::lower {

struct OpenView {
  Shape sizes, strides;
  Dim offset;  // in addition to the Offset
};

/// The view has the storage's type.
Value read_view(Value storage, const OpenView& view, const Offset& offset);
/// The storage's new value. `is_blank` says that it holds nothing worth keeping.
Value write_view(Value storage, const OpenView& view, const Offset& offset, Value contents,
                 bool is_blank);

/// The strides of a dense array whose axes lie in `order`, outermost first.
Shape dense_open_strides(const Shape& sizes, const Ints& order);
/// Whether the strides are known to be those, apart from axes of size 1.
bool lies_in_order(const OpenView& view, const Ints& order);
/// The axes from the outermost to the innermost.
Ints memory_order(const OpenView& view);

}  // namespace lazuli::lower
