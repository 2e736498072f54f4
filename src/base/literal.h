#pragma once

#include <concepts>
#include <cstdint>

#include "base/dtype.h"

namespace lazuli {

/// A number on the host, which remembers its kind as a Python number does.
class Literal {
 public:
  Literal() = default;
  Literal(bool truth) : Literal(Category::boolean, truth ? 1 : 0) {}
  template <std::integral T>
  Literal(T integer) : Literal(Category::integer, static_cast<int64_t>(integer)) {}
  Literal(double real) : category_(Category::floating), real_(real) {}
  static Literal complex(double real, double imag) {
    Literal number(real);
    number.category_ = Category::complex;
    number.imag_ = imag;
    return number;
  }

  Category category() const { return category_; }
  double real() const { return real_; }
  double imag() const { return imag_; }
  bool truth() const { return real_ != 0 || imag_ != 0; }
  /// Rounded towards zero, and saturated; NaN gives 0.
  int64_t integer() const;
  bool equals(double real) const { return real_ == real && imag_ == 0; }

  /// The widest type of its kind: pred, s64, f64 or c128.
  DType dtype() const;
  /// Whether PyTorch converts it to `type` without complaining about overflow.
  bool fits(DType type) const;
  /// Writes it as one element of `type`.
  void store(DType type, void* element) const;

 private:
  Literal(Category category, int64_t integer)
      : category_(category), integer_(integer), real_(static_cast<double>(integer)) {}

  Category category_ = Category::integer;
  int64_t integer_ = 0;
  double real_ = 0;
  double imag_ = 0;
};

/// The largest finite value of a type that is not complex.
Literal largest_finite(DType type);
/// The ends of the order of a type that is not complex: infinities for floats.
Literal highest(DType type);
Literal lowest(DType type);

}  // namespace lazuli
