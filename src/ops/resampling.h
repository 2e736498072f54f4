// Linear maps along one axis whose few terms per result are known while building. Unlike a product
// with a matrix, they cost no more than their terms, and spread no NaN beyond them.
#pragma once

#include "ops/spatial.h"

namespace lazuli::lower {

struct Tap {
  int64_t source = 0;
  double weight = 1;
};

/// For each position of the result, the terms that add up to it.
using Resampling = std::vector<std::vector<Tap>>;

Value resample(Value x, int64_t axis, const Resampling& resampling);

/// The transposed map, which takes gradients back to the `sources` positions.
Resampling adjoint(const Resampling& resampling, int64_t sources);

}  // namespace lazuli::lower
