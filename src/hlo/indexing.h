#pragma once

#include "hlo/shape.h"

namespace lazuli::hlo {

/// The meaning of a gather or a scatter: the axes that its indices count along.
struct Indexing {
  Ints axes;
};

}  // namespace lazuli::hlo
