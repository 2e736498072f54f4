// Discrete Fourier transforms.
#include <algorithm>
#include <cmath>

#include "hlo/linalg.h"
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Ints by_falling_stride(Ints axes, const Tensor& x) {
  const Ints strides = x.strides();
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return strides[axis]; });
  return axes;
}

/// Applies `transform` with `axes` moved to the end, which is also where the CPU's result has them.
Tensor along(const Tensor& x, const Ints& axes, const std::function<Value(Value)>& transform) {
  require(!axes.empty() && product(pick(x.shape(), axes)) != 0, "points to transform");
  const Ints order = joined(by_falling_stride(other_axes(x.rank(), axes), x), axes);
  return in_order(transpose(transform(transpose(x, order)), inverse(order)), order);
}

/// The complex transform over `axes`, three at a time.
Value complex_fft(Value x, Ints axes, bool backward) {
  while (!axes.empty()) {
    const int64_t count = std::min<int64_t>(std::ssize(axes), 3);
    x = along(x, {axes.end() - count, axes.end()},
              [&](Value y) { return fft(y, count, backward); });
    axes.resize(axes.size() - count);
  }
  return x;
}

/// `normalization` 0, 1 and 2 divide by 1, the root of the number of points, and that number.
Value normalised(Value x, int64_t normalization, Dim points, bool backward) {
  require(normalization >= 0 && normalization <= 2, "a known normalization");
  const double power = (backward ? 1 : 0) - static_cast<double>(normalization) / 2;
  if (power == 0) return x;
  const double scale = std::pow(points.fixed(), power);
  return is_complex(x.dtype()) ? complex(real(x) * scale, imag(x) * scale) : x * scale;
}

Ints last_axes(Value x, size_t count) {
  return range(x.rank() - static_cast<int64_t>(count), x.rank());
}

Ints all_but_last(const Ints& axes) { return {axes.begin(), axes.end() - 1}; }

void require_axes(Value x, const Ints& dims) {
  require(!dims.empty() && std::ssize(other_axes(x.rank(), dims)) < x.rank(), "dims to transform");
}

Tensor complex_to_complex(const Tensor& self, const Ints& dims, int64_t normalization,
                          bool forward) {
  require_axes(self, dims);
  return along(self, by_falling_stride(dims, self), [&](Value x) {
    return normalised(complex_fft(x, last_axes(x, dims.size()), !forward), normalization,
                      product(pick(self.shape(), dims)), !forward);
  });
}

Tensor real_to_complex(const Tensor& self, const Ints& dims, int64_t normalization, bool halved) {
  require_axes(self, dims);
  require(self.dtype() == DType::f32 || self.dtype() == DType::f64, "f32 or f64");
  const Ints axes = joined(by_falling_stride(all_but_last(dims), self), {dims.back()});
  return along(self, axes, [&](Value x) {
    const Ints last = last_axes(x, dims.size());
    x = halved ? complex_fft(real_fft(x), all_but_last(last), false)
               : complex_fft(complex(x, 0), last, false);
    return normalised(x, normalization, product(pick(self.shape(), dims)), false);
  });
}

Tensor complex_to_real(const Tensor& self, const Ints& dims, int64_t normalization,
                       int64_t length) {
  require_axes(self, dims);
  require(length > 0, "points to transform");
  const Tensor spectrum =
      dims.size() == 1 ? self : complex_to_complex(self, all_but_last(dims), normalization, false);
  return along(spectrum, {dims.back()}, [&](Value x) {
    const Value half = narrow(x, x.rank() - 1, 0, length / 2 + 1);
    return normalised(inverse_real_fft(half, length), normalization, length, true);
  });
}

const Register registered{
    {"_fft_c2c", complex_to_complex},
    {"_fft_r2c", real_to_complex},
    {"_fft_c2r", complex_to_real},
};

}  // namespace
}  // namespace lazuli::lower
