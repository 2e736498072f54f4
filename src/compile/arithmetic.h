#pragma once

#include "hlo/exactness.h"
#include "compile/backend.h"

namespace lazuli::run {

/// The last step before a program is printed, which makes it compute as PyTorch's CPU kernels do.
inline hlo::Values with_cpu_arithmetic(hlo::Values results) {
  if (Backend::get().client.platform() == "cpu")
    results = hlo::reach_subnormals(std::move(results));
  return hlo::keep_arithmetic_as_written(std::move(results));
}

}  // namespace lazuli::run
