#pragma once

#include <atomic>
#include <cstdint>

namespace lazuli::hlo {

/// How many bits of f32 operands an accelerator keeps in products and convolutions.
enum class Precision : uint8_t { fastest, high, highest };

/// For the programs that are generated from now on.
inline std::atomic<Precision> product_precision = Precision::highest;

}  // namespace lazuli::hlo
