// Resizing images, one axis after the other. The terms of each result are worked out here, in the
// CPU kernel's precision, because which pixel is nearest can hang on the last bit.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/resampling.h"

namespace lazuli::lower {
namespace {

using Factor = std::optional<double>;

/// One axis of a call.
struct Stretch {
  int64_t from = 0, to = 0;
  Factor factor;
  bool align_corners = false;
  bool in_f64 = false;
  /// Whether the CPU runs its loop for channels-last images, which it also takes for gradients and
  /// small results. It picks the nearest pixel in a slightly different way.
  bool by_pixel = false;

  double rounded(double x) const { return in_f64 ? x : static_cast<float>(x); }
  /// How many source pixels one result pixel spans.
  double span() const {
    const auto ratio = [&](int64_t a, int64_t b) {
      return rounded(static_cast<double>(a) / static_cast<double>(b));
    };
    if (align_corners) return to > 1 ? ratio(from - 1, to - 1) : 0;
    return factor > 0 ? rounded(1 / *factor) : ratio(from, to);
  }
  /// Where a result pixel's centre lies among the centres of the source pixels.
  double center(int64_t position) const {
    const auto i = static_cast<double>(position);
    return rounded(align_corners ? span() * i : span() * (i + 0.5) - 0.5);
  }
  int64_t floor(double x) const {
    return static_cast<int64_t>(std::min(std::floor(static_cast<double>(static_cast<float>(x))),
                                         static_cast<double>(from - 1)));
  }
};

using Taps = std::vector<Tap>;
using Kernel = Taps (*)(Stretch, int64_t position);

Taps nearest(Stretch axis, int64_t position) {
  if (axis.by_pixel && axis.to == axis.from) return {{position}};
  if (axis.by_pixel && axis.to == 2 * axis.from) return {{position / 2}};
  axis.in_f64 = axis.in_f64 && !axis.by_pixel;
  return {{axis.floor(axis.span() * static_cast<double>(position))}};
}

Taps nearest_exact(Stretch axis, int64_t position) {
  if (!axis.by_pixel) return {{axis.floor(std::max(axis.center(position), 0.0) + 0.5)}};
  axis.in_f64 = false;
  return {{axis.floor(axis.span() * (static_cast<double>(position) + 0.5))}};
}

Taps linear(Stretch axis, int64_t position) {
  if (axis.to == axis.from) return {{position}};
  const double center = std::max(axis.center(position), 0.0);
  const int64_t left = axis.floor(center);
  const double fraction = std::clamp(center - static_cast<double>(left), 0.0, 1.0);
  return {{left, 1 - fraction}, {std::min(left + 1, axis.from - 1), fraction}};
}

/// Keys' cubic, whose slope at 1 is `a`.
double cubic_weight(double x, double a) {
  x = std::abs(x);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

Taps cubic(Stretch axis, int64_t position) {
  const double center = axis.center(position);
  const int64_t left = axis.floor(center);
  const double fraction = std::clamp(center - static_cast<double>(left), 0.0, 1.0);
  Taps taps;
  for (int offset = -1; offset <= 2; ++offset) {
    taps.push_back({std::clamp<int64_t>(left + offset, 0, axis.from - 1),
                    cubic_weight(fraction - offset, -0.75)});
  }
  return taps;
}

double triangle(double x) { return std::max(1 - std::abs(x), 0.0); }
double smooth_cubic(double x) { return cubic_weight(x, -0.5); }
double lanczos3(double x) {
  const auto sinc = [](double t) {
    return t == 0 ? 1 : std::sin(std::numbers::pi * t) / (std::numbers::pi * t);
  };
  return std::abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0;
}

/// `Filter`, widened to the span of a result pixel when shrinking.
template <double (*Filter)(double), int Radius>
Taps antialiased(Stretch axis, int64_t position) {
  if (axis.to == axis.from && !axis.by_pixel) return {{position}};
  const double width = std::max(axis.span(), 1.0);
  const double center = axis.rounded(axis.span() * (static_cast<double>(position) + 0.5));
  const auto edge = [&](double offset) {
    return static_cast<int64_t>(
        std::clamp(axis.rounded(center + offset) + 0.5, 0.0, static_cast<double>(axis.from)));
  };
  Taps taps;
  double total = 0;
  for (const int64_t source : range(edge(-Radius * width), edge(Radius * width))) {
    taps.push_back({source, Filter((static_cast<double>(source) - center + 0.5) / width)});
    total += taps.back().weight;
  }
  for (Tap& tap : taps) tap.weight /= total == 0 ? 1 : total;
  return taps;
}

struct Mode {
  std::string_view op;
  int64_t rank;
  Kernel kernel;
  bool gradient_keeps_format = false;
  bool takes_16_bits = true;

  bool picks_pixels() const { return kernel == nearest || kernel == nearest_exact; }
};

constexpr Mode modes[] = {
    {"upsample_nearest1d", 1, nearest},
    {"upsample_nearest2d", 2, nearest, true},
    {"upsample_nearest3d", 3, nearest},
    {"_upsample_nearest_exact1d", 1, nearest_exact},
    {"_upsample_nearest_exact2d", 2, nearest_exact, true},
    {"_upsample_nearest_exact3d", 3, nearest_exact},
    {"upsample_linear1d", 1, linear},
    {"upsample_bilinear2d", 2, linear, true},
    {"upsample_trilinear3d", 3, linear, true},
    {"upsample_bicubic2d", 2, cubic},
    {"_upsample_bilinear2d_aa", 2, antialiased<triangle, 1>, true, false},
    {"_upsample_bicubic2d_aa", 2, antialiased<smooth_cubic, 2>, false, false},
    {"_upsample_lanczos2d_aa", 2, antialiased<lanczos3, 3>, false, false},
};

Resampling resampling(const Mode& mode, const Stretch& axis) {
  require(axis.span() < 1e18, "a factor that is a number");
  Resampling all;
  all.reserve(axis.to);
  for (int64_t position = 0; position < axis.to; ++position) {
    all.push_back(mode.kernel(axis, position));
  }
  return all;
}

Value images_for(const Mode& mode, Value x, const Ints& sizes) {
  require(x.rank() == mode.rank + 2 && std::ssize(sizes) == mode.rank, "the op's rank");
  require(mode.takes_16_bits || !is_16_bit_float(x.dtype()), "f32 or f64");
  return widen(as_images(x, mode.rank));
}

Tensor upsample(const Mode& mode, const Tensor& self, const Ints& output_size, bool align_corners,
                const std::vector<Factor>& factors) {
  require(is_floating(self.dtype()) || (self.dtype() == DType::u8 && mode.picks_pixels()),
          "floats, or bytes that are only copied");
  Value x = images_for(mode, self, output_size);
  const Ints sizes = per_axis(output_size, mode.rank, 1);
  const bool by_pixel = mode.picks_pixels() &&
                        ((memory_format_of(self) != MemoryFormat::contiguous && self.size(1) > 3) ||
                         (mode.rank == 2 && sizes[0] + sizes[1] <= 128));
  for (int64_t axis = mode.rank; axis > 0; --axis) {
    const Stretch stretch{x.size(axis),  sizes[axis - 1],         factors[axis - 1],
                          align_corners, x.dtype() == DType::f64, by_pixel};
    x = resample(x, axis, resampling(mode, stretch));
  }
  return from_images_in_format(cast(x, self.dtype()), self);
}

Tensor upsample_backward(const Mode& mode, const Tensor& grad, const Ints& output_size,
                         const Shape& input_size, bool align_corners,
                         const std::vector<Factor>& factors) {
  Value x = images_for(mode, grad, output_size);
  require(is_floating(x.dtype()) && spatial_sizes(x) == output_size, "a gradient like the output");
  require(std::ssize(input_size) == grad.rank() && input_size[0] == grad.dim(0) &&
              input_size[1] == grad.dim(1),
          "the input's batch and channels");
  const Ints sizes = per_axis(fixed(pick(input_size, range(2, grad.rank()))), mode.rank, 1);
  // With equal sizes, the interpolating kernels copy the gradient whatever the factors are.
  if (sizes != output_size || mode.picks_pixels()) {
    for (const int64_t axis : spatial_axes(x)) {
      const Stretch stretch{sizes[axis - 1],         x.size(axis), factors[axis - 1], align_corners,
                            x.dtype() == DType::f64, true};
      x = resample(x, axis, adjoint(resampling(mode, stretch), stretch.from));
    }
  }
  x = cast(x, grad.dtype());
  return mode.gradient_keeps_format ? from_images_in_format(x, grad) : Tensor(channels_first(x));
}

/// The schemas end with one factor for each axis, and the nearest modes lack `align_corners`.
template <class... Factors>
std::vector<Lowering> lowerings_of(const Mode& mode) {
  const std::string forward(mode.op);
  const std::string backward = forward + "_backward";
  if (mode.picks_pixels()) {
    return {{forward,
             [&mode](const Tensor& self, const Ints& size, Factors... factors) {
               return upsample(mode, self, size, false, {factors...});
             }},
            {backward,
             [&mode](const Tensor& grad, const Ints& size, const Shape& input, Factors... factors) {
               return upsample_backward(mode, grad, size, input, false, {factors...});
             }}};
  }
  return {{forward,
           [&mode](const Tensor& self, const Ints& size, bool align_corners, Factors... factors) {
             return upsample(mode, self, size, align_corners, {factors...});
           }},
          {backward, [&mode](const Tensor& grad, const Ints& size, const Shape& input,
                             bool align_corners, Factors... factors) {
             return upsample_backward(mode, grad, size, input, align_corners, {factors...});
           }}};
}

std::vector<Lowering> upsamplings() {
  constexpr std::array by_rank{lowerings_of<Factor>, lowerings_of<Factor, Factor>,
                               lowerings_of<Factor, Factor, Factor>};
  std::vector<Lowering> all;
  for (const Mode& mode : modes) all = joined(std::move(all), by_rank.at(mode.rank - 1)(mode));
  return all;
}

const Register registered(upsamplings());

}  // namespace
}  // namespace lazuli::lower
