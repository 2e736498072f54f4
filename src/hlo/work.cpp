#include "hlo/work.h"

#include <algorithm>

#include "hlo/contraction.h"
#include "hlo/layers/attention.h"
#include "hlo/layers/convolution.h"

namespace lazuli::hlo {
namespace {

double count_of(const Shape& shape) { return static_cast<double>(product(shape).bound()); }

double multiply_adds(const Instruction& source) {
  const Values& operands = source.operands;
  if (const auto* how = source.as<Product>()) {
    return count_of(source.types[0].shape) *
           count_of(pick(operands[0].shape(), how->axes.a_contracting));
  }
  if (const auto* how = source.as<Convolve>()) {
    const bool gives_kernel = how->gives == Convolve::Gives::weight_gradient;
    return count_of(gives_kernel ? source.types[0].shape : operands[1].shape()) *
           count_of(joined({operands[0].dim(0)}, shape_of(how->geometry.output)));
  }
  if (const auto* how = source.as<Attention>()) {
    const Attended in = how->inputs(operands);
    return (how->gives_gradients ? 5 : 2) * count_of(joined(in.query.shape(), {in.key.dim(2)}));
  }
  return 0;
}

}  // namespace

int64_t multiply_adds(const Region& region) {
  double total = 0;
  for (const Value value : region.body) {
    if (value.instruction().expand != nullptr) total += multiply_adds(value.instruction());
  }
  return static_cast<int64_t>(std::min(total, 1e18));
}

}  // namespace lazuli::hlo
