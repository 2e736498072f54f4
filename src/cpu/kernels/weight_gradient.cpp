// The gradient of a convolution's weight: the transposed gradient of the output, times the patches
// of the input.
#include "cpu/kernels/weights.h"
#include "cpu/kernels/winograd.h"

namespace lazuli::kernels {
namespace {

constexpr int64_t pixels_at_once = 192;
constexpr int64_t widest_block = 192;
constexpr int64_t tallest_block = 32 * strip_height;

/// Some columns of the patches: `channels` at each of `taps`.
class Patches {
 public:
  Patches(const Convolution& how, Range taps, Range channels)
      : how_(how), pixel_(how.groups * how.inputs), channels_(channels.size) {
    std::array<int64_t, 3> ends{};
    for (int i = 0; i < 3; ++i) reach_[i].start = how.axes[i].output;
    for (int64_t tap = taps.start; tap < taps.end(); ++tap) {
      std::array<int64_t, 3> shift{};
      for (int64_t i = 2, rest = tap; i >= 0; rest /= how.axes[i--].taps) {
        const SpatialAxis& axis = how.axes[i];
        shift[i] = rest % axis.taps * axis.dilation - axis.padding;
        const auto first_beyond = [&](int64_t border) {
          return std::clamp<int64_t>(divide_up(border - shift[i], axis.stride), 0, axis.output);
        };
        reach_[i].start = std::min(reach_[i].start, first_beyond(0));
        ends[i] = std::max(ends[i], first_beyond(axis.input));
      }
      if (!lines_.empty() && channels_ == pixel_ && lines_.back().continues_to(shift)) {
        ++lines_.back().taps;
      } else {
        lines_.push_back({shift, 1});
      }
    }
    for (int i = 0; i < 3; ++i) reach_[i].size = std::max<int64_t>(ends[i] - reach_[i].start, 0);
  }

  /// How many pixels of the output meet more than padding.
  int64_t count() const { return how_.batch * reach_[0].size * reach_[1].size * reach_[2].size; }

  /// Copies the patches of some of those pixels, and calls `visit(row, pixel of the output)`.
  template <class Visit>
  void gather(Range pixels, const float* input, Rows to, const Visit& visit) const {
    const auto& [depth, height, width] = how_.axes;
    for (int64_t row = 0; row < pixels.size;) {
      const int64_t line = (pixels.start + row) / reach_[2].size;
      const int64_t plane = line / reach_[1].size;
      const int64_t image = plane / reach_[0].size;
      const int64_t z = reach_[0].start + plane % reach_[0].size;
      const int64_t y = reach_[1].start + line % reach_[1].size;
      const int64_t x = reach_[2].start + (pixels.start + row) % reach_[2].size;
      const int64_t count = std::min(reach_[2].end() - x, pixels.size - row);
      Rows part = to.from(row, 0);
      for (const Line& taps : lines_) {
        const int64_t from_z = z * depth.stride + taps.shift[0];
        const int64_t from_y = y * height.stride + taps.shift[1];
        const bool inside =
            from_z >= 0 && from_z < depth.input && from_y >= 0 && from_y < height.input;
        const int64_t from_line = (image * depth.input + from_z) * height.input + from_y;
        copy_line(inside ? input + from_line * width.input * pixel_ : nullptr, taps, {x, count},
                  part);
        part.data += taps.taps * channels_;
      }
      const int64_t first = ((image * depth.output + z) * height.output + y) * width.output + x;
      for (int64_t i = 0; i < count; ++i) visit(row++, first + i);
    }
  }

 private:
  /// Taps whose channels follow each other in the input.
  struct Line {
    std::array<int64_t, 3> shift;
    int64_t taps;

    bool continues_to(const std::array<int64_t, 3>& next) const {
      return next == std::array{shift[0], shift[1], shift[2] + taps};
    }
  };

  /// `from` is a line of the input, or null for one of padding.
  void copy_line(const float* from, const Line& line, Range positions, Rows to) const {
    const SpatialAxis& axis = how_.axes[2];
    for (int64_t i = 0; i < positions.size;) {
      const int64_t x = (positions.start + i) * axis.stride + line.shift[2];
      const int64_t first = std::max<int64_t>(-x, 0);
      const int64_t end = from == nullptr ? 0 : std::min(line.taps, axis.input - x);
      if (first == 0 && end == line.taps) {
        const int64_t whole =
            std::min((axis.input - line.taps - x) / axis.stride + 1, positions.size - i);
        routines().copy({from + x * pixel_, axis.stride * pixel_}, to.from(i, 0), whole,
                        line.taps * channels_);
        i += whole;
        continue;
      }
      float* patch = to.from(i++, 0).data;
      std::fill_n(patch, line.taps * channels_, 0.0F);
      if (first >= end) continue;
      std::copy_n(from + (x + first) * pixel_, (end - first) * channels_,
                  patch + first * channels_);
    }
  }

  const Convolution& how_;
  int64_t pixel_, channels_;
  std::array<Range, 3> reach_;
  std::vector<Line> lines_;
};

/// `grad` and `input` start at the block's first channels.
void sum_block(const Convolution& how, const Patches& patches, Range pixels, const float* input,
               const float* grad, Rows sums, int64_t rows, int64_t columns) {
  if (pixels.size == 0) {
    for (int64_t i = 0; i < rows; ++i) std::fill_n(sums.from(i, 0).data, columns, 0.0F);
    return;
  }
  const Split depths = Split::at_most(pixels.size, pixels_at_once);
  const int64_t stride = odd_stride(columns);
  const Scratch gathered(depths.longest() * stride);
  PackedStrips strips(rows, depths.longest());
  for (int64_t part = 0; part < depths.count(); ++part) {
    const Range k = depths[part];
    patches.gather({pixels.start + k.start, k.size}, input, {gathered.data(), stride},
                   [&](int64_t row, int64_t pixel) {
                     const Matrix grads{grad, how.groups * how.outputs};
                     strips.set_column(row, grads.from(pixel, 0).data, rows,
                                       grads.from(pixel + 8, 0).data);
                   });
    strips.multiply({gathered.data(), stride, routines().panel_width}, sums,
                    {rows, columns, k.size}, part > 0);
  }
}

void depthwise_gradient(const Convolution& how, const float* input, const float* grad,
                        float* result, const Team& team) {
  const Routines& simd = routines();
  const Regions regions(how, Direction::forward);
  const int64_t stride = round_up(how.groups, 16);
  const int64_t size = how.taps() * stride;
  const Split shares(regions.pixels(), team.tasks_for(4 * how.work()), strip_height);
  const Scratch sums(shares.count() * size);
  team.for_each(shares.count(), [&](int64_t share) {
    float* own = sums.data() + share * size;
    std::fill_n(own, size, 0.0F);
    Strip strip{.columns = how.groups};
    regions.for_each_strip(shares[share], input, const_cast<float*>(grad), {1, stride}, strip,
                           [&](const Strip& next) { simd.correlate_channels(next, own); });
  });
  for (int64_t share = 1; share < shares.count(); ++share) {
    simd.add(sums.data(), sums.data() + share * size, size);
  }
  simd.copy({sums.data(), 1, stride}, {result, how.taps()}, how.groups, how.taps());
}

}  // namespace

void weight_gradient(const Convolution& how, const float* input, const float* grad, float* result,
                     const Team& team) {
  if (how.is_depthwise()) return depthwise_gradient(how, input, grad, result, team);
  if (weight_gradient_by_winograd(how, input, grad, result, team)) return;
  const Split outputs = Split::at_most(how.outputs, tallest_block, strip_height);
  const Split inputs = Split::at_most(how.inputs, 4 * widest_block / 3, routines().panel_width);
  const Split taps = Split::at_most(how.taps(), widest_block / how.inputs);
  const int64_t blocks = how.groups * outputs.count() * inputs.count() * taps.count();
  // A small weight has too few blocks to go round, so the pixels are shared out as well.
  const int64_t shares = divide_up(team.tasks_for(how.work()), blocks);
  const WeightSums sums(how, shares, result);

  team.share(shares * blocks, how.work(), [&](int64_t task) {
    const Range tap = taps[take_digit(task, taps.count())];
    const Range in = inputs[take_digit(task, inputs.count())];
    const Range out = outputs[take_digit(task, outputs.count())];
    const int64_t group = take_digit(task, how.groups);
    const int64_t share = task;
    const Patches patches(how, tap, in);
    const int64_t first = patches.count() * share / shares;
    const int64_t channel = group * how.outputs + out.start;
    sum_block(how, patches, {first, patches.count() * (share + 1) / shares - first},
              input + group * how.inputs + in.start, grad + channel,
              sums.of(share).from(channel, tap.start * how.inputs + in.start), out.size,
              tap.size * in.size);
  });
  sums.finish(team);
}

}  // namespace lazuli::kernels
