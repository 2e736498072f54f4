#include "base/hash.h"

#include <algorithm>
#include <cstring>

namespace lazuli {

void Hash::add(std::string_view bytes) {
  add(bytes.size());
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    add(word);
  }
}

std::string Hash::hex() const {
  std::string digits;
  for (const uint64_t word : {high_, low_}) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  }
  return digits;
}

}  // namespace lazuli
