#include "ops/one_hot.h"

namespace lazuli::lower {

Value one_hot(Value classes, const Shape& shape) {
  return eq(iota(shape, classes.rank(), DType::s32),
            broadcast_in_dim(cast(classes, DType::s32), shape, all_axes(classes)));
}

}  // namespace lazuli::lower
