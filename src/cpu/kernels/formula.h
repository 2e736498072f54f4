// Elementwise formulas with several results, evaluated a block of registers at a time.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/kernels/work.h"

namespace lazuli::kernels {

/// One line of a formula. `a`, `b` and `c` name earlier lines.
struct Line {
  enum Operation : int64_t {
    array,     // operand `a`
    element,   // element `b` of operand `a`, everywhere
    constant,  // the float with the bits `a`, everywhere
    add,
    subtract,
    multiply,
    divide,
    negate,
    absolute,
    square_root,
    less,    // 1 or 0, of uniform lines
    choose,  // `b` if the uniform `a` is not 0, else `c`
  };

  Operation operation{};
  int64_t a = 0, b = 0, c = 0;
  int64_t result = -1;     // where the value is stored, if anywhere
  int64_t is_uniform = 0;  // the same for all elements
};

/// In a plan, each formula is followed by its lines.
struct Formula {
  static constexpr int64_t most_lines = 64;

  int64_t length = 0;  // of each of its arrays
  int64_t line_count = 0;
};

/// A result may lie where an operand of the same formula does.
void evaluate(std::span<const int64_t> plan, const float* const* operands, float* const* results,
              const Team& team);

}  // namespace lazuli::kernels
