// Tiles of the image and the filter are both spread out to 16 points. At each point the channels
// are summed by a matrix product, and the sums are collected into the result. Larger tiles would
// save more, but they lose digits, and let an output be rounded by pixels that it does not depend
// on.
#include "cpu/kernels/winograd.h"

#include <atomic>

#include "cpu/kernels/weights.h"

namespace lazuli::kernels {
namespace {

constexpr int points = 16;

/// Images [batch, height, width, channels], as overlapping squares that are two pixels apart.
struct Tiling {
  int64_t height, width, channels, top, left;
};

struct Tiles {
  int64_t batch, down, across;

  Tiles(int64_t batch, const Tiling& target)
      : batch(batch), down(divide_up(target.height, 2)), across(divide_up(target.width, 2)) {}
  int64_t count() const { return batch * down * across; }

  /// The pixels of one square, with `outside` for those beyond the image.
  template <int Side, class Float>
  std::array<Float*, Side * Side> pixels(int64_t tile, const Tiling& of, Float* images,
                                         Float* outside) const {
    const int64_t image = tile / (down * across);
    const int64_t top = tile / across % down * 2 - of.top;
    const int64_t left = tile % across * 2 - of.left;
    std::array<Float*, Side * Side> found{};
    const int64_t corner = ((image * of.height + top) * of.width + left) * of.channels;
    const bool is_whole =
        top >= 0 && top + Side <= of.height && left >= 0 && left + Side <= of.width;
#pragma GCC unroll 16
    for (int i = 0; i < Side * Side; ++i) {
      const int64_t y = top + i / Side;
      const int64_t x = left + i % Side;
      const bool inside = is_whole || (y >= 0 && y < of.height && x >= 0 && x < of.width);
      found[i] =
          inside ? images + corner + (i / Side * of.width + i % Side) * of.channels : outside;
    }
    return found;
  }
};

template <int Count>
std::array<float*, Count> spaced(float* first, int64_t stride) {
  std::array<float*, Count> all{};
  for (int i = 0; i < Count; ++i) all[i] = first + i * stride;
  return all;
}

/// A matrix for each point.
class Spread {
 public:
  Spread(int64_t rows, int64_t stride)
      : stride_(stride), size_(odd_stride(rows * stride)), memory_(points * size_) {}

  Rows at(int point) const { return {memory_.data() + point * size_, stride_}; }
  std::array<float*, points> row(int64_t i) const {
    return spaced<points>(at(0).from(i, 0).data, size_);
  }

 private:
  int64_t stride_, size_;
  Scratch memory_;
};

/// The source's and the target's.
std::pair<Tiling, Tiling> tilings(const Convolution& how, Direction direction) {
  const auto& [depth, y, x] = how.axes;
  if (direction == Direction::forward) {
    return {{y.input, x.input, how.inputs, y.padding, x.padding},
            {y.output, x.output, how.outputs, 0, 0}};
  }
  return {{y.output, x.output, how.outputs, 2 - y.padding, 2 - x.padding},
          {y.input, x.input, how.inputs, 0, 0}};
}

bool gains(const Convolution& how, const Tiles& tiles) {
  const auto& [depth, y, x] = how.axes;
  const auto is_plain = [](const SpatialAxis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (how.groups != 1 || depth.input * depth.output * depth.taps != 1 || depth.padding != 0 ||
      !is_plain(y) || !is_plain(x) || std::max(how.inputs, how.outputs) > 2048) {
    return false;
  }
  // In multiply-adds for each pair of channels. The plain sum skips the padding.
  const auto pairs = [](const SpatialAxis& axis) {
    return std::min(3 * axis.output - 2 * axis.padding, 3 * axis.input);
  };
  const int64_t transforms = routines().lanes * (512 + 20 * (how.inputs + how.outputs));
  const int64_t filter = 128;
  return tiles.count() * points + tiles.count() * transforms / (how.inputs * how.outputs) + filter <
         how.batch * pairs(y) * pairs(x);
}

/// Each point's matrix becomes panels of `width` columns.
void spread_filter(const Filter& filter, Direction direction, int64_t depth, int64_t columns,
                   int64_t width, const Spread& to) {
  constexpr int64_t at_once = 16;
  const int64_t tap_stride = (at_once + 1) * width;
  const Scratch packed(9 * tap_stride);
  std::fill_n(packed.data(), 9 * tap_stride, 0.0F);
  auto taps = spaced<9>(packed.data(), tap_stride);
  if (direction == Direction::backward) std::ranges::reverse(taps);
  for (int64_t j = 0; j < columns; j += width) {
    for (int64_t k = 0; k < depth; k += at_once) {
      const int64_t rows = std::min(at_once, depth - k);
      filter.from(k, j).pack(rows, std::min(width, columns - j), width, tap_stride, packed.data());
      routines().winograd.spread_filter(taps.data(), to.row(j / width * depth + k).data(),
                                        rows * width);
    }
  }
}

}  // namespace

bool slide_by_winograd(const Convolution& how, Direction direction, const float* source,
                       const float* weight, float* target, const Team& team) {
  const auto [from, to] = tilings(how, direction);
  const Tiles tiles(how.batch, to);
  if (!gains(how, tiles)) return false;
  const Routines& simd = routines();
  constexpr int64_t tiles_at_once = 4 * strip_height;
  constexpr int64_t filter_floats = int64_t{1} << 18;
  const int64_t depth = from.channels;
  const int64_t width = std::min(simd.panel_width, round_up(to.channels, simd.lanes));
  Split columns = Split::at_most(
      to.channels, std::max<int64_t>(filter_floats / (points * depth), 64), simd.panel_width);
  Split rows(tiles.count(), 1, strip_height);
  make_tiles(rows, columns, 1, team.tasks_for(how.work(), 2));
  const std::vector<float> zeros(depth);
  std::atomic<bool> finite = true;

  team.share(rows.count() * columns.count(), how.work(), [&](int64_t task) {
    const Range own = rows[task / columns.count()];
    const Range j = columns[task % columns.count()];
    const Spread filter(divide_up(j.size, width) * depth, width);
    spread_filter(Filter(how, direction, weight, 0).from(0, j.start), direction, depth, j.size,
                  width, filter);
    const Spread inputs(tiles_at_once, odd_stride(depth));
    const Spread sums(tiles_at_once, round_up(j.size, 16));
    const Scratch unwanted(j.size);
    for (int64_t first = own.start; first < own.end(); first += tiles_at_once) {
      const int64_t count = std::min(tiles_at_once, own.end() - first);
      for (int64_t i = 0; i < count; ++i) {
        simd.winograd.spread_input(tiles.pixels<4>(first + i, from, source, zeros.data()).data(),
                                   inputs.row(i).data(), depth);
      }
      for (int point = 0; point < points; ++point) {
        multiply_panels(inputs.at(point), {filter.at(point).data, width, width * depth},
                        sums.at(point), {count, j.size, depth}, false);
      }
      for (int64_t i = 0; i < count; ++i) {
        const auto pixels = tiles.pixels<2>(first + i, to, target + j.start, unwanted.data());
        if (!simd.winograd.collect_output(sums.row(i).data(), pixels.data(), j.size))
          finite = false;
      }
    }
  });
  return finite;
}

bool weight_gradient_by_winograd(const Convolution& how, const float* input, const float* grad,
                                 float* result, const Team& team) {
  const auto [from, to] = tilings(how, Direction::forward);
  const Tiles tiles(how.batch, to);
  if (!gains(how, tiles)) return false;
  const Routines& simd = routines();
  constexpr int64_t tiles_at_once = 48;
  const Split outputs = Split::at_most(how.outputs, 128, 16);
  const Split inputs = Split::at_most(how.inputs, 64, simd.panel_width);
  const int64_t blocks = outputs.count() * inputs.count();
  const Split shares(tiles.count(), divide_up(team.tasks_for(how.work(), 2), blocks));
  const WeightSums sums(how, shares.count(), result);
  const std::vector<float> zeros(std::max(how.inputs, how.outputs));
  std::atomic<bool> finite = true;

  team.share(shares.count() * blocks, how.work(), [&](int64_t task) {
    const Range own = shares[task / blocks];
    const Range out = outputs[task % blocks / inputs.count()];
    const Range in = inputs[task % inputs.count()];
    const Spread images(tiles_at_once, round_up(in.size, 16));
    const Spread grads(tiles_at_once, odd_stride(out.size));
    const Spread products(out.size, round_up(in.size, 16));
    for (int64_t first = own.start; first < own.end(); first += tiles_at_once) {
      const int64_t count = std::min(tiles_at_once, own.end() - first);
      for (int64_t i = 0; i < count; ++i) {
        simd.winograd.spread_input(
            tiles.pixels<4>(first + i, from, input + in.start, zeros.data()).data(),
            images.row(i).data(), in.size);
        simd.winograd.spread_output(
            tiles.pixels<2>(first + i, to, grad + out.start, zeros.data()).data(),
            grads.row(i).data(), out.size);
      }
      for (int point = 0; point < points; ++point) {
        const Rows right = images.at(point);
        multiply_panels(Matrix(grads.at(point)).transposed(),
                        {right.data, right.stride, simd.panel_width}, products.at(point),
                        {out.size, in.size, count}, first > own.start);
      }
    }
    for (int64_t i = 0; i < out.size; ++i) {
      const auto taps =
          spaced<9>(sums.of(task / blocks).from(out.start + i, in.start).data, how.inputs);
      if (!simd.winograd.collect_filter(products.row(i).data(), taps.data(), in.size))
        finite = false;
    }
  });
  sums.finish(team);
  return finite;
}

}  // namespace lazuli::kernels
