// The pixels that a convolution writes, sorted into boxes whose pixels all meet the same taps.
// So padding is never stored or multiplied, nor are the holes of a strided convolution's gradient.
#pragma once

#include <vector>

#include "cpu/kernels/convolution.h"

namespace lazuli::kernels {

enum class Direction : uint8_t { forward, backward };

class Regions {
 public:
  /// Forward, the source is the input and the target the output; backward, the other way round.
  Regions(const Convolution& how, Direction direction);

  /// What a strip sums over at each tap.
  struct Depth {
    int64_t channels, tap_stride;  // the latter in the strip's `b`
  };

  int64_t pixels() const { return pixels_; }

  /// Gives `strip` the rows and segments of each few of `pixels` in turn, and visits it.
  void for_each_strip(Range pixels, const float* source, float* target, Depth depth, Strip& strip,
                      const std::function<void(const Strip&)>& visit) const;

 private:
  struct Tap {
    int64_t index, source;
  };
  /// Evenly spaced positions along one axis. Offsets and steps count floats.
  struct Run {
    int64_t count, source_step, target, target_step;
    std::vector<Tap> taps;
  };
  using Box = std::array<const Run*, 3>;

  static std::vector<Run> runs_along(const SpatialAxis& axis, Direction direction,
                                     int64_t source_unit, int64_t target_unit, int64_t tap_unit);
  static std::vector<Segment> segments_of(const Box& box, Depth depth, int64_t b_step);
  void visit_box(const Box& box, Range pixels, const float* source, float* target, Strip& strip,
                 const std::function<void(const Strip&)>& visit) const;

  std::array<std::vector<Run>, 3> runs_;
  int64_t batch_, pixels_, source_image_, target_image_;
};

}  // namespace lazuli::kernels
