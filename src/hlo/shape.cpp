#include "hlo/shape.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace lazuli::hlo {

bool is_open(const Shape& shape) { return std::ranges::any_of(shape, &Dim::is_open); }

Shape shape_of(const Ints& sizes) { return {sizes.begin(), sizes.end()}; }

Ints fixed(const Shape& shape) {
  Ints sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Dim::fixed);
  return sizes;
}

Ints bounds(const Shape& shape) {
  Ints sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Dim::bound);
  return sizes;
}

Dim product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies<>());
}

int64_t product(const Ints& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Dim& size = shape[a.size() - b.size() + i];
    if (size == 1) size = b[i];
    require(b[i] == 1 || b[i] == size, "shapes that broadcast");
  }
  return shape;
}

Ints range(int64_t begin, int64_t end) {
  Ints axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

bool contains(const Ints& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

Ints other_axes(int64_t rank, const Ints& axes) {
  Ints others = range(rank);
  std::erase_if(others, [&](int64_t axis) { return contains(axes, axis); });
  require(std::ssize(others) + std::ssize(axes) == rank, "distinct axes within the rank");
  return others;
}

Ints inverse(const Ints& permutation) {
  Ints inverted(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverted.at(permutation[i]) = i;
  return inverted;
}

}  // namespace lazuli::hlo
