// Philox-2x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
//
// It gives 64 bits for each element of a draw. The low half of the draw's key is Philox's key. The
// counter's left word is the low half of the element's index, and its right word is the high half
// of `index ^ key`. The left word ends as the high half of the result.
#pragma once

#include <cstdint>

namespace lazuli::philox {

inline constexpr int rounds = 10;
inline constexpr uint32_t multiplier = 0xD256D193;
inline constexpr uint32_t key_step = 0x9E3779B9;

}  // namespace lazuli::philox
