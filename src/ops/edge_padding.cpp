// Reflection and replication padding, and their gradients.
#include <algorithm>

#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

enum class Edge : uint8_t { reflect, replicate };

/// What is added at both ends of an axis of `length`. A negative amount crops, after the other end
/// has been padded.
struct Margins {
  int64_t axis = 0, length = 0, low = 0, high = 0;

  int64_t added_low() const { return std::max<int64_t>(low, 0); }
  int64_t added_high() const { return std::max<int64_t>(high, 0); }
};

/// `padding` starts with the last axis.
std::vector<Margins> margins_of(Value images, const Ints& padding, Edge edge) {
  const int64_t rank = images.rank() - 2;
  require(std::ssize(padding) == 2 * rank, "two amounts for each axis");
  std::vector<Margins> all;
  for (const int64_t axis : spatial_axes(images)) {
    const Margins margins{axis, images.size(axis), padding[2 * (rank - axis)],
                          padding[2 * (rank - axis) + 1]};
    const int64_t most = edge == Edge::reflect ? margins.length - 1 : INT32_MAX;
    require(std::max(margins.low, margins.high) <= most &&
                std::min(margins.low, margins.high) >= INT32_MIN &&
                margins.length + margins.low + margins.high > 0,
            "amounts that suit the axis");
    all.push_back(margins);
  }
  return all;
}

/// The first of the elements that the low and the high margin are copied from.
std::pair<int64_t, int64_t> sources(const Margins& margins, Edge edge) {
  if (edge == Edge::replicate) return {0, margins.length - 1};
  return {1, margins.length - 1 - margins.added_high()};
}

Value padded(Value x, const Margins& margins, Edge edge) {
  const int64_t axis = margins.axis;
  const auto margin = [&](int64_t source, int64_t amount) {
    if (edge == Edge::reflect) return reverse(narrow(x, axis, source, amount), {axis});
    return broadcast_to(narrow(x, axis, source, 1), with_dim(x.shape(), axis, amount));
  };
  const auto [low_source, high_source] = sources(margins, edge);
  Values parts{x};
  if (margins.low > 0) parts.insert(parts.begin(), margin(low_source, margins.low));
  if (margins.high > 0) parts.push_back(margin(high_source, margins.high));
  return narrow(concat(parts, axis), axis, margins.added_low() - margins.low,
                margins.length + margins.low + margins.high);
}

Value padding_gradient(Value grad, const Margins& margins, Edge edge) {
  const int64_t axis = margins.axis;
  require(grad.dim(axis) == margins.length + margins.low + margins.high, "the padded size");
  grad = pad_axis(grad, 0, axis, margins.added_low() - margins.low,
                  margins.added_high() - margins.high);
  const auto returned = [&](int64_t start, int64_t amount, int64_t source) {
    const Value margin = narrow(grad, axis, start, amount);
    const Value share =
        edge == Edge::reflect ? reverse(margin, {axis}) : sum(margin, {axis}, keep_dims);
    return pad_axis(share, 0, axis, source, margins.length - source - share.size(axis));
  };
  const auto [low_source, high_source] = sources(margins, edge);
  Value total = narrow(grad, axis, margins.added_low(), margins.length);
  if (margins.low > 0) total = total + returned(0, margins.low, low_source);
  if (margins.high > 0) {
    total = total + returned(margins.added_low() + margins.length, margins.high, high_source);
  }
  return total;
}

std::vector<Lowering> paddings() {
  std::vector<Lowering> lowerings;
  for (const Edge edge : {Edge::reflect, Edge::replicate}) {
    for (const int64_t rank : {1, 2, 3}) {
      const std::string op =
          text(edge == Edge::reflect ? "reflection" : "replication", "_pad", rank, 'd');
      lowerings.emplace_back(op, [=](const Tensor& self, const Ints& padding) {
        const DType dtype = self.dtype();
        require(dtype == DType::u8 || !(is_bool(dtype) || is_unsigned(dtype)), "common numbers");
        Value x = as_images(self, rank);
        for (const Margins& margins : margins_of(x, padding, edge)) x = padded(x, margins, edge);
        return from_images_in_format(x, self);
      });
      lowerings.emplace_back(
          op + "_backward", [=](Value grad, const Tensor& self, const Ints& padding) {
            require(is_inexact(self.dtype()) && grad.dtype() == self.dtype(), "one inexact type");
            const Value images = as_images(self, rank);
            Value x = widen(as_images(grad, rank));
            for (const Margins& margins : margins_of(images, padding, edge)) {
              x = padding_gradient(x, margins, edge);
            }
            require(x.shape() == images.shape(), "the input's batch and channels");
            return from_images_in_format(cast(x, self.dtype()), self);
          });
    }
  }
  return lowerings;
}

const Register registered(paddings());

}  // namespace
}  // namespace lazuli::lower
