#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lazuli {

/// A running 128-bit hash, the same in every process. It stands in for what was hashed, so equal
/// hashes are taken as equal contents. It does not resist an adversary.
class Hash {
 public:
  Hash() = default;
  Hash(uint64_t low, uint64_t high) : low_(low), high_(high) {}

  void add(uint64_t word) {
    low_ = fold(low_ ^ word, 0x9e3779b97f4a7c15) + high_;
    high_ = fold(high_ + word, 0xd1342543de82ef95) ^ low_;
  }
  void add(const Hash& other) {
    add(other.low_);
    add(other.high_);
  }
  void add(std::string_view bytes);

  uint64_t low() const { return low_; }
  uint64_t high() const { return high_; }
  std::string hex() const;
  bool operator==(const Hash&) const = default;

  struct Bucket {
    size_t operator()(const Hash& hash) const { return hash.low_; }
  };

 private:
  static uint64_t fold(uint64_t a, uint64_t b) {
    const __uint128_t product = static_cast<__uint128_t>(a) * b;
    return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  uint64_t low_ = 0x243f6a8885a308d3;
  uint64_t high_ = 0x13198a2e03707344;
};

inline Hash hash_of(std::string_view bytes) {
  Hash hash;
  hash.add(bytes);
  return hash;
}

}  // namespace lazuli
