#include "cpu/kernels/regions.h"

namespace lazuli::kernels {

Regions::Regions(const Convolution& how, Direction direction)
    : batch_(how.batch), pixels_(how.batch) {
  const bool forward = direction == Direction::forward;
  source_image_ = how.groups * (forward ? how.inputs : how.outputs);
  target_image_ = how.groups * (forward ? how.outputs : how.inputs);
  int64_t taps = 1;
  for (int i = 2; i >= 0; --i) {
    const SpatialAxis& axis = how.axes[i];
    runs_[i] = runs_along(axis, direction, source_image_, target_image_, taps);
    source_image_ *= forward ? axis.input : axis.output;
    target_image_ *= forward ? axis.output : axis.input;
    pixels_ *= forward ? axis.output : axis.input;
    taps *= axis.taps;
  }
}

std::vector<Regions::Run> Regions::runs_along(const SpatialAxis& axis, Direction direction,
                                              int64_t source_unit, int64_t target_unit,
                                              int64_t tap_unit) {
  const bool forward = direction == Direction::forward;
  const int64_t sources = forward ? axis.input : axis.output;
  const int64_t targets = forward ? axis.output : axis.input;
  const int64_t step = forward ? axis.stride : 1;
  const int64_t phases = forward ? 1 : axis.stride;
  std::vector<Run> runs;
  // Target `phase + i * phases` meets source `i * step + tap.source`, if there is one.
  for (int64_t phase = 0; phase < std::min(phases, targets); ++phase) {
    const int64_t count = divide_up(targets - phase, phases);
    std::vector<Tap> taps;
    std::vector<int64_t> edges{0, count};
    for (int64_t index = 0; index < axis.taps; ++index) {
      const int64_t shift = index * axis.dilation - axis.padding;
      if ((phase - shift) % phases != 0) continue;
      const Tap& tap = taps.emplace_back(Tap{index, forward ? shift : (phase - shift) / phases});
      for (const int64_t border : {int64_t{0}, sources}) {
        edges.push_back(std::clamp<int64_t>(divide_up(border - tap.source, step), 0, count));
      }
    }
    std::ranges::sort(edges);
    for (size_t i = 1; i < edges.size(); ++i) {
      const int64_t first = edges[i - 1];
      if (first == edges[i]) continue;
      Run& run =
          runs.emplace_back(Run{edges[i] - first, step * source_unit,
                                (phase + first * phases) * target_unit, phases * target_unit});
      for (const Tap& tap : taps) {
        const int64_t source = first * step + tap.source;
        if (source < 0 || source >= sources) continue;
        run.taps.push_back({tap.index * tap_unit, source * source_unit});
      }
    }
  }
  return runs;
}

std::vector<Segment> Regions::segments_of(const Box& box, Depth depth, int64_t b_step) {
  std::vector<Segment> segments;
  for (const Tap& z : box[0]->taps) {
    for (const Tap& y : box[1]->taps) {
      for (const Tap& x : box[2]->taps) {
        const Segment next{z.source + y.source + x.source,
                           (z.index + y.index + x.index) * depth.tap_stride, depth.channels};
        Segment* last = segments.empty() ? nullptr : &segments.back();
        if (last != nullptr && last->a + last->depth == next.a &&
            last->b + last->depth * b_step == next.b) {
          last->depth += next.depth;
        } else {
          segments.push_back(next);
        }
      }
    }
  }
  return segments;
}

void Regions::visit_box(const Box& box, Range pixels, const float* source, float* target,
                        Strip& strip, const std::function<void(const Strip&)>& visit) const {
  const Run& z = *box[0];
  const Run& y = *box[1];
  const Run& x = *box[2];
  strip.rows = 0;
  for (int64_t pixel = pixels.start; pixel < pixels.end();) {
    const int64_t line = pixel / x.count;
    const int64_t plane = line / y.count;
    const int64_t image = plane / z.count;
    const float* from = source + image * source_image_ + plane % z.count * z.source_step +
                        line % y.count * y.source_step;
    float* to = target + image * target_image_ + z.target + plane % z.count * z.target_step +
                y.target + line % y.count * y.target_step + x.target;
    for (int64_t i = pixel % x.count; i < x.count && pixel < pixels.end(); ++i, ++pixel) {
      strip.a[strip.rows] = from + i * x.source_step;
      strip.c[strip.rows] = to + i * x.target_step;
      if (++strip.rows < strip_height) continue;
      visit(strip);
      strip.rows = 0;
    }
  }
  if (strip.rows > 0) visit(strip);
}

void Regions::for_each_strip(Range pixels, const float* source, float* target, Depth depth,
                             Strip& strip, const std::function<void(const Strip&)>& visit) const {
  int64_t passed = 0;
  for (const Run& z : runs_[0]) {
    for (const Run& y : runs_[1]) {
      for (const Run& x : runs_[2]) {
        const int64_t size = batch_ * z.count * y.count * x.count;
        const int64_t first = std::max<int64_t>(pixels.start - passed, 0);
        const int64_t end = std::min(pixels.end() - passed, size);
        passed += size;
        if (first >= end) continue;
        const Box box{&z, &y, &x};
        const std::vector<Segment> segments = segments_of(box, depth, strip.b_step);
        strip.segments = segments.data();
        strip.segment_count = std::ssize(segments);
        visit_box(box, {first, end - first}, source, target, strip, visit);
      }
    }
  }
}

}  // namespace lazuli::kernels
