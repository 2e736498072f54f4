// Kernels made of the numerical libraries that PyTorch ships: SLEEF and a BLAS. A build of PyTorch
// may lack them, so a program asks before it calls one.
#pragma once

#include <array>
#include <string_view>

#include "cpu/kernels/product.h"

namespace lazuli::kernels {

/// The functions for which XLA calls the C library on one element at a time.
struct Elementary {
  struct Function {
    std::string_view opcode, name;
  };
  static constexpr std::array<Function, 11> functions{{
      {"stablehlo.sine", "sin"},
      {"stablehlo.cosine", "cos"},
      {"stablehlo.tan", "tan"},
      {"chlo.asin", "asin"},
      {"chlo.acos", "acos"},
      {"chlo.atan", "atan"},
      {"chlo.atanh", "atanh"},
      {"stablehlo.atan2", "atan2"},
      {"stablehlo.power", "pow"},
      {"stablehlo.log", "log"},
      {"stablehlo.log_plus_one", "log1p"},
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
