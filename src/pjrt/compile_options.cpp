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
  if (const auto* real = std::get_if<double>(&value)) return double_field(4, *real);
  throw Error("A flag of XLA cannot be a list.");
}

std::string device_assignment(Spread spread, std::span<const int64_t> ids) {
  enum : uint8_t { replica_count = 1, partition_count = 2, partition = 3, replica_devices = 1 };
  const size_t replicas = spread == Spread::replicas ? ids.size() : 1;
  std::string proto = integer_field(replica_count, static_cast<int64_t>(replicas)) +
                      integer_field(partition_count, static_cast<int64_t>(ids.size() / replicas));
  for (; !ids.empty(); ids = ids.subspan(replicas)) {
    std::string devices;
    for (const int64_t id : ids.first(replicas)) devices += integer_field(replica_devices, id);
    proto += bytes_field(partition, devices);
  }
  return proto;
}

std::string build_options(Spread spread, std::span<const int64_t> ids) {
  enum : uint8_t { device_ordinal = 1, num_replicas = 4, num_partitions = 5, use_spmd = 6 };
  enum : uint8_t { assignment = 9, chooses_result_shardings = 12, use_shardy = 19 };
  std::string proto =
      integer_field(device_ordinal, -1) +
      integer_field(num_replicas, spread == Spread::replicas ? std::ssize(ids) : 1) +
      integer_field(num_partitions, spread == Spread::partitions ? std::ssize(ids) : 1);
  if (spread != Spread::none) proto += bytes_field(assignment, device_assignment(spread, ids));
  if (spread != Spread::partitions) return proto;
  return proto + integer_field(use_spmd, 1) + integer_field(chooses_result_shardings, 1) +
         integer_field(use_shardy, 1);
}

}  // namespace

std::string compile_options(const Options& flags, Spread spread, std::span<const int64_t> ids) {
  enum : uint8_t { build = 3, portable = 4, option_overrides = 7 };
  std::string proto = bytes_field(build, build_options(spread, ids));
  if (spread == Spread::none) proto += integer_field(portable, 1);
  for (const auto& [name, value] : flags) {
    proto += bytes_field(option_overrides,
                         bytes_field(1, name) + bytes_field(2, option_override(value)));
  }
  return proto;
}

}  // namespace lazuli::pjrt
