// Sizes, shapes and lists of axes.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <vector>

namespace lazuli::hlo {

using Ints = std::vector<int64_t>;

struct Polynomial;

/// The size of one dimension. It is fixed, or open: known only when the program runs (see
/// polynomial.h). Code that keeps sizes as Dims, and never asks for `fixed()`, works with both.
class Dim {
 public:
  Dim() = default;
  template <std::integral T>
  Dim(T size) : bound_(static_cast<int64_t>(size)) {}
  Dim(std::shared_ptr<const Polynomial> open, int64_t bound);
  Dim(const Dim&);
  Dim& operator=(const Dim&);
  ~Dim();

  bool is_open() const { return open_ != nullptr; }
  /// Null for a fixed size.
  const Polynomial* polynomial() const { return open_.get(); }
  /// The size as an integer. An open one throws NeedsFixedSize.
  int64_t fixed() const;
  /// The most that it can be, and how many elements are laid out along the dimension.
  int64_t bound() const { return bound_; }
  /// The least that it can be.
  int64_t least() const;

  /// Whether the sizes are known to be equal.
  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);

 private:
  int64_t bound_ = 0;
  std::shared_ptr<const Polynomial> open_;
};

using Shape = std::vector<Dim>;

bool is_open(const Shape& shape);
Shape shape_of(const Ints& sizes);
Ints fixed(const Shape& shape);
Ints bounds(const Shape& shape);
Dim product(const Shape& shape);
int64_t product(const Ints& sizes);
/// The shape that both broadcast to, by NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// begin, begin + 1, ..., end - 1.
Ints range(int64_t begin, int64_t end);
inline Ints range(int64_t end) { return range(0, end); }
bool contains(const Ints& axes, int64_t axis);
/// The axes below `rank` that `axes` lacks, in order.
Ints other_axes(int64_t rank, const Ints& axes);
Ints inverse(const Ints& permutation);

/// items[positions[0]], items[positions[1]], ...
template <class T>
std::vector<T> pick(const std::vector<T>& items, const Ints& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(items.at(position));
  return picked;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `shape` with one size replaced.
inline Shape with_dim(Shape shape, int64_t axis, Dim size) {
  shape.at(axis) = size;
  return shape;
}

}  // namespace lazuli::hlo
