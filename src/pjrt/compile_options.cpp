#include "pjrt/compile_options.h"

#include <array>
#include <bit>

namespace lazuli::pjrt {
namespace {

// Three wire types are too few to link protobuf for. Field numbers are from compile_options.proto.
std::string varint(uint64_t number) {
  std::string bytes;
  for (; number > 127; number >>= 7) bytes += static_cast<char>(number | 128);
  return bytes + static_cast<char>(number);
}

std::string integer_field(int field, int64_t number) { return varint(field << 3) + varint(number); }

std::string double_field(int field, double number) {
  const auto bytes = std::bit_cast<std::array<char, sizeof number>>(number);
  return varint(field << 3 | 1) + std::string(bytes.begin(), bytes.end());
}

std::string bytes_field(int field, const std::string& bytes) {
  return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

std::string option_override(const Options::mapped_type& value) {
  if (const auto* word = std::get_if<std::string>(&value)) return bytes_field(1, *word);
  if (const auto* truth = std::get_if<bool>(&value)) return integer_field(2, *truth ? 1 : 0);
  if (const auto* integer = std::get_if<int64_t>(&value)) return integer_field(3, *integer);
  return double_field(4, std::get<double>(value));
}

}  // namespace

std::string compile_options(const Options& flags) {
  enum : uint8_t { device_ordinal = 1, num_replicas = 4, num_partitions = 5 };
  enum : uint8_t { build_options = 3, portable = 4, option_overrides = 7 };
  std::string proto = bytes_field(build_options, integer_field(device_ordinal, -1) +
                                                     integer_field(num_replicas, 1) +
                                                     integer_field(num_partitions, 1));
  proto += integer_field(portable, 1);
  for (const auto& [name, value] : flags) {
    proto += bytes_field(option_overrides,
                         bytes_field(1, name) + bytes_field(2, option_override(value)));
  }
  return proto;
}

}  // namespace lazuli::pjrt
