// Sampling images at given points, and its gradients. The pixels around a point lie along axes of
// their own, so arrays here are [N, point, pixel along each spatial axis..., C].
#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

/// Numbered as PyTorch's GridSamplerInterpolation and GridSamplerPadding.
enum class Interpolation : uint8_t { linear, nearest, cubic };
enum class Outside : uint8_t { zeros, border, reflection };

/// A number for each point, and its derivative by the grid's coordinate.
struct Dual {
  Value value, slope;
};

struct Axis {
  int64_t length = 0;
  Outside outside{};
  bool align_corners = false;

  /// From [-1, 1] to pixels.
  Dual pixel(Value coordinate) const {
    const double half = static_cast<double>(align_corners ? length - 1 : length) / 2;
    const Value scaled = (coordinate + 1) * half;
    return {align_corners ? scaled : scaled - 0.5, full_like(coordinate, half)};
  }

  Dual reflected(const Dual& x) const {
    const int64_t span = align_corners ? length - 1 : length;
    if (span == 0) return x;
    const double low = align_corners ? 0 : -0.5;
    const Value phase = abs(x.value - low) % (2 * span);
    const Value returning = phase > span;
    return {select(returning, 2 * span - phase, phase) + low,
            select(returning ^ (x.value < low), -x.slope, x.slope)};
  }

  /// Moves a point outside the image to the one whose value it shows.
  Dual brought_in(Dual x) const {
    if (outside == Outside::zeros) return x;
    if (outside == Outside::reflection) x = reflected(x);
    return {select(x.value > 0, minimum(x.value, length - 1), 0),
            select((x.value > 0) & (x.value < length - 1), x.slope, 0)};
  }
};

/// The pixels along one axis that each point draws on.
struct Neighbours {
  Value pixels;
  Dual weights;
};

/// Keys' cubic with the slope -0.75 at 1, for distances of at most 2.
Dual cubic_weights(const Dual& offset) {
  constexpr double a = -0.75;
  const Value x = abs(offset.value);
  const Value slope =
      select(x <= 1, (3 * (a + 2) * x - 2 * (a + 3)) * x, (3 * a * x - 10 * a) * x + 8 * a);
  return {select(x <= 1, ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)),
          slope * sign(offset.value) * offset.slope};
}

/// The neighbours lie along axis `place`, where `coordinate` has size 1.
Neighbours neighbours(Value coordinate, const Axis& axis, Interpolation mode, int64_t place) {
  const auto steps = [&](int64_t count) {
    return along(iota({count}, 0, coordinate.dtype()), place, coordinate.rank());
  };
  if (mode == Interpolation::cubic) {
    const Dual x = axis.pixel(coordinate);
    const Value pixels = floor(x.value) + (steps(4) - 1);
    return {axis.brought_in({pixels, x.slope}).value, cubic_weights({x.value - pixels, x.slope})};
  }
  const Dual x = axis.brought_in(axis.pixel(coordinate));
  if (mode == Interpolation::nearest) {
    return {round(x.value), {full_like(coordinate, 1), full_like(coordinate, 0)}};
  }
  const Value fraction = x.value - floor(x.value);
  const Value is_left = eq(steps(2), 0);
  return {floor(x.value) + steps(2),
          {select(is_left, 1 - fraction, fraction), select(is_left, -x.slope, x.slope)}};
}

class Sampler {
 public:
  Sampler(Value input, Value grid, int64_t rank, int64_t mode, int64_t outside, bool align_corners)
      : images(widen(as_images(input, rank))), points(pick(grid.shape(), range(1, rank + 1))) {
    require(is_floating(input.dtype()) && grid.dtype() == input.dtype(), "floats of one type");
    require(input.rank() == rank + 2 && grid.rank() == rank + 2 && grid.dim(0) == input.dim(0) &&
                grid.dim(-1) == rank,
            "a grid that suits the input");
    require(mode >= 0 && mode <= (rank == 2 ? 2 : 1) && outside >= 0 && outside <= 2,
            "known modes");
    const Shape per_point = joined({grid.dim(0), product(points)}, Shape(rank + 1, 1));
    const Value coordinates = widen(grid);
    inside_ = constant(true, DType::pred);
    indices = {squeeze(iota(per_point, 0, DType::s32), {rank + 2})};
    for (int64_t i = 0; i < rank; ++i) {
      const Axis axis{images.size(i + 1), static_cast<Outside>(outside), align_corners};
      // The grid names the last axis first.
      const Value coordinate = reshape(take(coordinates, rank + 1, rank - 1 - i), per_point);
      const Neighbours near = neighbours(coordinate, axis, static_cast<Interpolation>(mode), i + 2);
      inside_ = inside_ & (near.pixels >= 0) & (near.pixels < axis.length);
      indices.push_back(squeeze(cast(near.pixels, DType::s32), {rank + 2}));
      weights_.push_back(near.weights);
    }
  }

  /// `x`, with zeros for the pixels outside the image.
  Value masked(Value x) const { return select(inside_, x, 0); }
  Value pixels() const { return masked(gather(images, range(images.rank() - 1), indices)); }
  Ints pixel_axes() const { return range(2, images.rank()); }

  /// The pixels' weights, or their derivatives along one spatial axis.
  Value weights(std::optional<int64_t> derived = {}) const {
    Value total;
    for (int64_t i = 0; i < std::ssize(weights_); ++i) {
      const Value factor = i == derived ? weights_[i].slope : weights_[i].value;
      total = total.defined() ? total * factor : factor;
    }
    return total;
  }

  Shape output_shape() const { return joined(joined({images.dim(0)}, points), {images.dim(-1)}); }

  Value images;
  Shape points;
  Values indices;  // into all axes of the images but the last

 private:
  Value inside_;
  std::vector<Dual> weights_;
};

template <int64_t Rank>
Value grid_sample(Value input, Value grid, int64_t mode, int64_t outside, bool align_corners) {
  const Sampler sampler(input, grid, Rank, mode, outside, align_corners);
  const Value terms = sampler.pixels() * sampler.weights();
  // A point that is not finite has no finite weights; only the three-dimensional kernel skips it.
  const Value output = sum(Rank == 3 ? sampler.masked(terms) : terms, sampler.pixel_axes());
  return channels_first(cast(reshape(output, sampler.output_shape()), input.dtype()));
}

template <int64_t Rank>
Values grid_sample_backward(Value grad_output, Value input, Value grid, int64_t mode,
                            int64_t outside, bool align_corners, const Ints& wanted) {
  const Sampler sampler(input, grid, Rank, mode, outside, align_corners);
  Value grad = channels_last(grad_output);
  require(grad.type() == Type{input.dtype(), sampler.output_shape()}, "a gradient like the output");
  grad = restore_axes(reshape(widen(grad), {grad.dim(0), product(sampler.points), grad.dim(-1)}),
                      sampler.pixel_axes());

  const Value per_pixel = sum(grad * sampler.pixels(), {Rank + 2}, keep_dims);
  Values slopes;
  for (int64_t i = Rank - 1; i >= 0; --i) {
    slopes.push_back(sum(per_pixel * sampler.weights(i), sampler.pixel_axes()));
  }
  // The CPU returns the grid's gradient even where it is not asked for.
  const Value grad_grid = cast(reshape(concat(slopes, 2), grid.shape()), grid.dtype());
  if (wanted.at(0) == 0) return {{}, grad_grid};
  const Value grad_images =
      scatter(full_like(sampler.images, 0), range(Rank + 1), sampler.indices,
              sampler.masked(grad * sampler.weights()), [](Value a, Value b) { return a + b; });
  return {channels_first(cast(grad_images, input.dtype())), grad_grid};
}

const Register registered{
    {"grid_sampler_2d", grid_sample<2>},
    {"grid_sampler_3d", grid_sample<3>},
    {"grid_sampler_2d_backward", grid_sample_backward<2>},
    {"grid_sampler_3d_backward", grid_sample_backward<3>},
};

}  // namespace
}  // namespace lazuli::lower
