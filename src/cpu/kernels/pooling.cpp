#include "cpu/kernels/pooling.h"

#include <vector>

namespace lazuli::kernels {
namespace {

/// Calls `visit` on the coordinates inside the image that the window covers at `position`.
template <class Visit>
void for_each_covered(const SpatialAxis& axis, int64_t position, const Visit& visit) {
  for (int64_t tap = 0; tap < axis.taps; ++tap) {
    const int64_t at = position * axis.stride - axis.padding + tap * axis.dilation;
    if (at >= 0 && at < axis.input) visit(at);
  }
}

}  // namespace

void max_pool(const Pooling& how, const float* images, float* maxima, int32_t* indices,
              const Team& team) {
  const SpatialAxis& depth = how.axes[0];
  const SpatialAxis& height = how.axes[1];
  const SpatialAxis& width = how.axes[2];
  const int64_t lines = how.batch * depth.output * height.output;
  const int64_t taps = depth.taps * height.taps * width.taps;
  const auto choose = routines().choose_maxima;
  team.share(lines, 8 * lines * width.output * taps * how.channels, [&](int64_t line) {
    const int64_t plane = line / height.output;
    const float* image =
        images + plane / depth.output * depth.input * height.input * width.input * how.channels;
    std::vector<int64_t> starts;
    for_each_covered(depth, plane % depth.output, [&](int64_t z) {
      for_each_covered(height, line % height.output,
                       [&](int64_t y) { starts.push_back((z * height.input + y) * width.input); });
    });
    std::vector<int32_t> window;
    for (int64_t position = 0; position < width.output; ++position) {
      window.clear();
      for (const int64_t start : starts) {
        for_each_covered(width, position,
                         [&](int64_t x) { window.push_back(static_cast<int32_t>(start + x)); });
      }
      const int64_t place = (line * width.output + position) * how.channels;
      choose(image, how.channels, window.data(), std::ssize(window), maxima + place,
             indices + place);
    }
  });
}

void unpool(const Unpooling& how, const float* values, const int32_t* indices, float* images,
            const Team& team) {
  const int64_t stride = how.channels;
  const int64_t work = how.batch * stride * (32 * how.pooled_pixels + 4 * how.pixels);
  const Split parts(stride, divide_up(team.size, how.batch), 16);
  team.share(how.batch * parts.count(), work, [&](int64_t task) {
    const Range channels = parts[task % parts.count()];
    const int64_t number = task / parts.count();
    float* image = images + number * how.pixels * stride;
    for (int64_t i = 0; i < how.pixels; ++i) {
      std::fill_n(image + i * stride + channels.start, channels.size, 0.0F);
    }
    for (int64_t i = number * how.pooled_pixels; i < (number + 1) * how.pooled_pixels; ++i) {
      for (int64_t channel = channels.start; channel < channels.end(); ++channel) {
        const int64_t index = indices[i * stride + channel];
        if (index < 0 || index >= how.pixels) continue;
        image[index * stride + channel] += values[i * stride + channel];
      }
    }
  });
}

}  // namespace lazuli::kernels
