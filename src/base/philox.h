// Philox-2x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
#pragma once

#include <cstdint>

namespace lazuli {

/// The 64 random bits for element `index` of the draw `key`. `Word` is `uint64_t` or an array of
/// them, so that this one text serves the CPU kernel and the compiled program.
///
/// The key's low half is Philox's key; its high half and the index make up the counter. Only the
/// low half of each variable counts, and the rest is masked off as late as possible.
template <class Word>
Word philox(Word index, Word key) {
  constexpr uint64_t multiplier = 0xD256D193;
  constexpr uint64_t key_step = 0x9E3779B9;
  constexpr uint64_t low_half = 0xFFFFFFFF;
  Word left = index & low_half;
  Word right = (index ^ key) >> 32;
#pragma GCC unroll 10
  for (uint64_t round = 0; round < 10; ++round) {
    const Word product = left * multiplier;
    left = ((product >> 32) ^ (key + round * key_step) ^ right) & low_half;
    right = product;
  }
  return (left << 32) | (right & low_half);
}

}  // namespace lazuli
