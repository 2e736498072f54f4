// A convolution, and its input's gradient, as products whose left operand is the image itself.
#include "cpu/kernels/convolution.h"

#include "cpu/kernels/lookahead.h"
#include "cpu/kernels/weights.h"
#include "cpu/kernels/winograd.h"

namespace lazuli::kernels {
namespace {

void slide_depthwise(const Convolution& how, const Regions& regions, const float* source,
                     const float* weight, float* target, const Team& team) {
  const int64_t stride = round_up(how.groups, 16);
  const Scratch packed(how.taps() * stride);
  routines().copy({weight + how.weight.offset, how.weight.strides[2], how.weight.strides[0]},
                  {packed.data(), stride}, how.taps(), how.groups);
  const Split shares(regions.pixels(), team.tasks_for(4 * how.work()), strip_height);
  team.for_each(shares.count(), [&](int64_t share) {
    Strip strip{.columns = how.groups, .b = packed.data()};
    regions.for_each_strip(shares[share], source, target, {1, stride}, strip,
                           routines().multiply_channels);
  });
}

void slide(const Convolution& how, Direction direction, const float* source, const float* weight,
           float* target, const Team& team) {
  if (slide_by_winograd(how, direction, source, weight, target, team)) return;
  const Regions regions(how, direction);
  if (how.is_depthwise()) return slide_depthwise(how, regions, source, weight, target, team);
  const Routines& simd = routines();
  const bool forward = direction == Direction::forward;
  const int64_t sources = forward ? how.inputs : how.outputs;
  const int64_t targets = forward ? how.outputs : how.inputs;
  const int64_t taps = how.taps();

  constexpr int64_t deepest_block = 640;
  const Split depths = Split::at_most(sources, deepest_block / taps, 16);
  Split columns =
      Split::at_most(targets, cached_floats() / (taps * depths.longest()), simd.panel_width);
  Split rows(regions.pixels(), 1, strip_height);
  make_tiles(rows, columns, how.groups, team.tasks_for(how.work()));
  const int64_t width = std::min(simd.panel_width, round_up(targets, simd.lanes));
  const int64_t tiles = rows.count() * columns.count();

  team.share(how.groups * tiles, how.work(), [&](int64_t task) {
    const int64_t group = task / tiles;
    const Range j = columns[task % columns.count()];
    const Filter filter(how, direction, weight, group);
    const Scratch packed(taps * (depths.longest() + 1) * round_up(j.size, width));
    for (int64_t part = 0; part < depths.count(); ++part) {
      const Range k = depths[part];
      // Shallow taps join into one segment; deep ones must not all fall into one set of the cache.
      const int64_t tap_stride = (k.size < 32 ? k.size : k.size + 1) * width;
      filter.from(k.start, j.start).pack(k.size, j.size, width, tap_stride, packed.data());
      Strip strip{.columns = j.size,
                  .b = packed.data(),
                  .b_step = width,
                  .panel_stride = taps * tap_stride,
                  .accumulate = part > 0};
      const Range own = rows[task % tiles / columns.count()];
      const bool is_last = part + 1 == depths.count();
      Lookahead ahead = filter.lookahead(depths[is_last ? 0 : part + 1],
                                         is_last ? columns[task % columns.count() + 1] : j,
                                         divide_up(own.size, strip_height));
      regions.for_each_strip(own, source + group * sources + k.start,
                             target + group * targets + j.start, {k.size, tap_stride}, strip,
                             [&](const Strip& each) {
                               ahead.take_turn();
                               simd.multiply(each);
                             });
    }
  });
}

}  // namespace

void convolve(const Convolution& how, const float* input, const float* weight, float* output,
              const Team& team) {
  slide(how, Direction::forward, input, weight, output, team);
}

void input_gradient(const Convolution& how, const float* grad, const float* weight, float* result,
                    const Team& team) {
  slide(how, Direction::backward, grad, weight, result, team);
}

}  // namespace lazuli::kernels
