#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

/// About how many there are in the region's products, convolutions and attention.
int64_t multiply_adds(const Region& region);

}  // namespace lazuli::hlo
