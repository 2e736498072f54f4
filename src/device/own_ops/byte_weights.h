// A model with int8 weights converts each to floats for every product. The product is made to read
// the bytes instead, and the conversion is then dropped, unless something else needs it.
#pragma once

#include "run/runtime.h"

namespace lazuli::device {

/// Changes a node that is about to be appended, if it is such a product.
void read_weights_as_bytes(trace::Node& node, run::Runtime& runtime,
                           const run::Runtime::Lock& lock);

}  // namespace lazuli::device
