// The largest and smallest elements, and where they are.
#include "ops/ordering.h"

namespace lazuli::lower {
namespace {

Ints searched_axes(Value x, const Ints& dims) {
  require_ordered(x);
  Ints axes = reduction_axes(dims, x.rank());
  require_elements(product(pick(x.shape(), axes)),
                   dims.empty() ? Raises::runtime_error : Raises::index_error);
  return axes;
}

template <End end>
Value extreme(Value self, const Ints& dims, bool keep) {
  const Ints axes = searched_axes(self, dims);
  return end == End::largest ? max(self, axes, keep) : min(self, axes, keep);
}

template <End end>
Value extreme_of_all(Value self) {
  return extreme<end>(self, {}, false);
}

Values aminmax(Value self, std::optional<int64_t> dim, bool keep) {
  const Ints dims = dim ? Ints{*dim} : Ints{};
  return {extreme<End::smallest>(self, dims, keep), extreme<End::largest>(self, dims, keep)};
}

/// The extreme and its first position.
template <End end>
Values extreme_and_position(Value self, int64_t dim, bool keep) {
  const Ints axes = searched_axes(self, {dim});
  if (axes.empty()) return {self, constant(0, DType::s64)};
  Values found = hlo::extreme_and_position(self, axes[0], end);
  if (!keep) return found;
  return {restore_axes(found[0], axes), restore_axes(found[1], axes)};
}

template <End end>
Value position(Value self, std::optional<int64_t> dim, bool keep) {
  require(!is_bool(self.dtype()), "numbers");
  if (dim) return extreme_and_position<end>(self, *dim, keep)[1];
  const Value found = extreme_and_position<end>(flatten(self), 0, false)[1];
  return keep ? restore_axes(found, all_axes(self)) : found;
}

const Register registered{
    {"amax", extreme<End::largest>},
    {"amin", extreme<End::smallest>},
    {"max", extreme_of_all<End::largest>},
    {"min", extreme_of_all<End::smallest>},
    {"aminmax", aminmax},
    {"max.dim", extreme_and_position<End::largest>},
    {"min.dim", extreme_and_position<End::smallest>},
    {"argmax", position<End::largest>},
    {"argmin", position<End::smallest>},
};

}  // namespace
}  // namespace lazuli::lower
