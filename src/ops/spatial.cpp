#include "ops/spatial.h"

#include <algorithm>

namespace lazuli::lower {

Value as_images(Value x, int64_t rank) {
  require(x.rank() == rank + 1 || x.rank() == rank + 2, "channels and at most one batch axis");
  if (x.rank() == rank + 1) x = unsqueeze(x, 0);
  require(product(pick(x.shape(), range(1, x.rank()))) != 0, "images that are not empty");
  return channels_last(x);
}

Value from_images(Value images, Value like) {
  const Value x = channels_first(images);
  return x.rank() == like.rank() ? x : squeeze(x, {0});
}

Tensor from_images_in_format(Value images, const Tensor& like) {
  const Value x = from_images(images, like);
  return images.rank() == like.rank() ? in_format_of(x, like) : Tensor(x);
}

bool lies_in(const Tensor& x, MemoryFormat format) {
  const Ints dense = in_format(x, format).strides();
  const Ints strides = x.strides();
  return x.empty() || std::ranges::all_of(all_axes(x), [&](int64_t axis) {
           return x.dim(axis) == 1 || strides[axis] == dense[axis];
         });
}

Ints per_axis(const Ints& numbers, int64_t rank, int64_t least) {
  require(numbers.size() == 1 || std::ssize(numbers) == rank, "one number, or one for each axis");
  require(std::ranges::min(numbers) >= least && std::ranges::max(numbers) <= INT32_MAX,
          "numbers in range");
  return numbers.size() == 1 ? Ints(rank, numbers[0]) : numbers;
}

Value along(Value vector, int64_t axis, int64_t rank) {
  return broadcast_in_dim(vector, with_dim(Shape(rank, 1), axis, vector.dim(0)), {axis});
}

}  // namespace lazuli::lower
