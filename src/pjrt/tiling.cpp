// PJRT has no call that tells how the partitioner split the results, but it hands out the compiled
// module. Field numbers are from hlo.proto and xla_data.proto.
#include "pjrt/tiling.h"

#include <functional>
#include <numeric>

#include "base/error.h"

namespace lazuli::pjrt {
namespace {

using Ints = std::vector<int64_t>;

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) throw Error("The PJRT plugin gave a program that is cut short.");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0;; shift = (shift + 7) % 64) {
    const auto byte = static_cast<uint8_t>(take(bytes, 1)[0]);
    number |= uint64_t{byte & 127U} << shift;
    if (byte < 128) return number;
  }
}

/// The encoded contents of each occurrence of a field.
std::vector<std::string_view> fields(std::string_view message, uint64_t wanted) {
  enum : uint8_t { varint = 0, eight_bytes = 1, delimited = 2 };
  std::vector<std::string_view> found;
  while (!message.empty()) {
    const uint64_t tag = take_varint(message);
    uint64_t length = tag % 8 == eight_bytes ? 8 : 4;
    if (tag % 8 == delimited) length = take_varint(message);
    if (tag % 8 == varint) {
      std::string_view rest = message;
      take_varint(rest);
      length = message.size() - rest.size();
    }
    const std::string_view contents = take(message, length);
    if (tag / 8 == wanted) found.push_back(contents);
  }
  return found;
}

Ints integers(std::string_view message, uint64_t field) {
  Ints numbers;
  for (std::string_view packed : fields(message, field)) {
    while (!packed.empty()) numbers.push_back(static_cast<int64_t>(take_varint(packed)));
  }
  return numbers;
}

/// 0, 1, 2, ... as an array of `shape`, transposed, in row-major order.
Ints transposed_iota(const Ints& shape, const Ints& permutation) {
  Ints result{0};
  for (const int64_t axis : permutation) {
    const int64_t stride =
        std::accumulate(shape.begin() + axis + 1, shape.end(), int64_t{1}, std::multiplies());
    Ints finer;
    for (const int64_t start : result) {
      for (int64_t i = 0; i < shape.at(axis); ++i) finer.push_back(start + i * stride);
    }
    result = std::move(finer);
  }
  return result;
}

void add_tilings(std::string_view sharding, std::vector<Tiling>& tilings) {
  enum : uint8_t { type = 1, counts = 3, devices = 4, elements = 5, has_copies = 6 };
  enum : uint8_t { other_axes = 8, iota_shape = 9, iota_permutation = 10 };
  enum : uint8_t { tuple = 2, tiled = 3 };
  const Ints kind = integers(sharding, type);
  if (kind.empty()) {
    tilings.emplace_back();
  } else if (kind[0] == tuple) {
    for (const std::string_view element : fields(sharding, elements)) add_tilings(element, tilings);
  } else if (kind[0] == tiled) {
    Tiling tiling{integers(sharding, counts), integers(sharding, devices)};
    if (tiling.devices.empty()) {
      tiling.devices =
          transposed_iota(integers(sharding, iota_shape), integers(sharding, iota_permutation));
    }
    tiling.counts.resize(tiling.counts.size() - integers(sharding, has_copies).size() -
                         integers(sharding, other_axes).size());
    tilings.push_back(std::move(tiling));
  } else {
    bug(text("XLA gave a result the sharding type ", kind[0]));
  }
}

}  // namespace

std::vector<Tiling> result_tilings(std::string_view module) {
  enum : uint8_t { hlo_module = 1, spmd_output_sharding = 12 };
  std::vector<Tiling> tilings;
  for (const std::string_view inner : fields(module, hlo_module)) {
    for (const std::string_view sharding : fields(inner, spmd_output_sharding))
      add_tilings(sharding, tilings);
  }
  if (tilings.empty())
    throw Error("The PJRT plugin does not say how it split a program's results.");
  return tilings;
}

}  // namespace lazuli::pjrt
