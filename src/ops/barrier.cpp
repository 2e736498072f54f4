#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Values barrier(Values tensors, Value after) {
  const size_t count = tensors.size();
  if (after.defined()) tensors.push_back(after);
  tensors = optimization_barrier(tensors);
  tensors.resize(count);
  return tensors;
}

const Register registered{{"lazuli::barrier_", barrier}};

}  // namespace
}  // namespace lazuli::lower
