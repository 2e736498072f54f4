// Kernels made of the numerical libraries that PyTorch ships: SLEEF and a BLAS. A build of PyTorch
// may lack them, so a program asks before it calls one.
#pragma once

#include <array>
#include <string_view>

#include "kernels/product.h"

namespace lazuli::kernels {

/// The functions for which XLA calls the C library on one element at a time.
struct Elementary {
  struct Function {
    std::string_view opcode, name, accuracy;  // SLEEF's "u10" is within 1 ulp
  };
  static constexpr std::array<Function, 12> functions{{
      {"stablehlo.sine", "sin", "u10"},
      {"stablehlo.cosine", "cos", "u10"},
      {"stablehlo.tan", "tan", "u10"},
      {"chlo.asin", "asin", "u10"},
      {"chlo.acos", "acos", "u10"},
      {"chlo.atan", "atan", "u10"},
      {"chlo.atanh", "atanh", "u10"},
      {"stablehlo.atan2", "atan2", "u10"},
      {"stablehlo.power", "pow", "u10"},
      {"stablehlo.log", "log", "u10"},
      {"stablehlo.log_plus_one", "log1p", "u10"},
      {"stablehlo.remainder", "fmod", ""},
  }};

  int64_t function = 0, count = 0, is_double = 0;
  std::array<int64_t, 2> is_scalar{};  // for each operand
};

bool has_function(const Elementary& how);
/// `b` is null for a function of one operand.
void apply(const Elementary& how, const void* a, const void* b, void* result, const Team& team);

bool has_double_product();
/// Each matrix has to be contiguous along one axis, with lines that do not overlap.
void multiply_doubles(const Product& product, const double* a, const double* b, double* c,
                      const Team& team);

}  // namespace lazuli::kernels
