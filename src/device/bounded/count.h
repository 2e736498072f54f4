#pragma once

#include <ATen/core/Tensor.h>

#include "hlo/polynomial.h"

namespace lazuli::device::bounded {

using hlo::Dim;
using hlo::Shape;

/// A number that sizes depend on.
///
/// Reading its value does not close it: ops go on being recorded for all values, so a `len()` costs
/// a cut but no compilation. Only an op that needs integers settles it, for good.
struct Count : hlo::Factor {
  at::Tensor holder;  // an int64 scalar on the device, which nothing writes to

  // Guarded by a lock in count.cpp.
  mutable std::optional<int64_t> value;
  mutable std::optional<Dim> replacement;
  mutable at::Tensor proof;  // the replacement stands unless the op that gives this fails
};

/// Gives the count its id.
Dim open_size(std::shared_ptr<Count> count);

/// The size, after all that has been settled or taken to be equal.
Dim current(const Dim& size);
/// Whether `real_size` needs no cut.
bool is_known(const Dim& size);
int64_t real_size(const Dim& size);
/// From now on, the size's counts are plain integers.
void settle(const Dim& size);

/// Makes the sizes one, under a check in the graph. False if that is not possible.
bool assume_equal(const Dim& a, const Dim& b);
/// The same, but throws NeedsFixedSize.
void require_equal(const Dim& a, const Dim& b);
/// Leaves a check in the graph that the open size is 0.
void assume_zero(const Dim& size, std::string_view message);

/// Runs work that may wait for the device. PyTorch asks for sizes with Python's lock held, so the
/// bindings put a function here that releases it.
std::function<void(const std::function<void()>&)>& run_blocking();
/// Called, perhaps more than once, before the first open size is made.
std::function<void()>& before_first_count();

}  // namespace lazuli::device::bounded
