#include "hlo/linalg.h"

#include <algorithm>
#include <utility>

namespace lazuli::hlo {
namespace {

void require_wide(Value x) {
  require(is_inexact(x.dtype()) && !is_16_bit_float(x.dtype()), "f32, f64 or complex numbers");
}

void require_square(Value a) {
  require_wide(a);
  require(a.size(-1) == a.size(-2), "square matrices");
}

std::string truth(bool holds) { return holds ? "true" : "false"; }

Shape with_vectors(Value matrices, Dim length) {
  return joined(pick(matrices.shape(), range(matrices.rank() - 2)), {length});
}

/// Every backend expands these calls into ordinary instructions, unless it has better ones.
Values expanded_call(std::string_view target, Values operands, std::vector<Type> results,
                     std::string_view settings = "") {
  return emit({.opcode = "stablehlo.custom_call",
               .operands = std::move(operands),
               .types = std::move(results),
               .attributes = {{"call_target_name", mlir_string(target)},
                              {"backend_config", mlir_string(settings)}}});
}

Value transform(std::string_view kind, Value x, Type result, const Ints& lengths) {
  require_wide(x);
  if (x.empty()) return full(result.shape, 0, result.dtype);
  return emit("stablehlo.fft", {x}, std::move(result),
              {{"fft_type", text("#stablehlo<fft_type ", kind, '>')}, {"fft_length", lengths}});
}

}  // namespace

Value cholesky(Value a) {
  require_square(a);
  return a.empty() ? a : emit("stablehlo.cholesky", {a}, a.type(), {{"lower", truth(true)}});
}

Value triangular_solve(Value a, Value b, Triangular how) {
  require_square(a);
  require(a.dtype() == b.dtype() &&
              with_vectors(a, a.dim(-1)) == with_vectors(b, b.dim(how.on_left ? -2 : -1)),
          "a right-hand side that fits");
  if (b.empty()) return b;
  return emit("stablehlo.triangular_solve", {a, b}, b.type(),
              {{"left_side", truth(how.on_left)},
               {"lower", truth(how.lower)},
               {"unit_diagonal", truth(how.unit_diagonal)},
               {"transpose_a", "#stablehlo<transpose NO_TRANSPOSE>"}});
}

Values householder_qr(Value a) {
  require_wide(a);
  const Type scales{a.dtype(), with_vectors(a, std::min(a.size(-2), a.size(-1)))};
  if (a.empty()) return {a, full(scales.shape, 0, a.dtype())};
  return expanded_call("Qr", {a}, {a.type(), scales});
}

Value householder_product(Value reflectors, Value scales) {
  require_wide(reflectors);
  require(scales.type() == Type{reflectors.dtype(), with_vectors(reflectors, scales.dim(-1))} &&
              scales.size(-1) <= reflectors.size(-1) && reflectors.size(-1) <= reflectors.size(-2),
          "tall matrices, with no more scales than columns");
  if (scales.empty()) {
    const Shape& shape = reflectors.shape();
    const int64_t last = reflectors.rank() - 1;
    return cast(eq(iota(shape, last - 1), iota(shape, last)), reflectors.dtype());
  }
  return expanded_call("ProductOfElementaryHouseholderReflectors", {reflectors, scales},
                       {reflectors.type()})[0];
}

Values eigh(Value a) {
  require_square(a);
  const Type values{real_type(a.dtype()), with_vectors(a, a.dim(-1))};
  if (a.empty()) return {full(values.shape, 0, values.dtype), a};
  // Lower triangle, sorted, the most Jacobi sweeps, and what may remain off the diagonal.
  const Values results = expanded_call("Eigh", {a}, {a.type(), values}, "1,1,40,1e-7");
  return {results[1], results[0]};
}

Value fft(Value x, int64_t count, bool inverse) {
  require(is_complex(x.dtype()) && count <= 3, "complex numbers, along at most three axes");
  return transform(inverse ? "IFFT" : "FFT", x, x.type(),
                   fixed(pick(x.shape(), range(x.rank() - count, x.rank()))));
}

Value real_fft(Value x) {
  require(!is_complex(x.dtype()), "real numbers");
  const Shape shape = with_dim(x.shape(), x.rank() - 1, x.size(-1) / 2 + 1);
  return transform("RFFT", x, {complex_type(x.dtype()), shape}, {x.size(-1)});
}

Value inverse_real_fft(Value half_spectrum, int64_t length) {
  require(is_complex(half_spectrum.dtype()) && half_spectrum.size(-1) == length / 2 + 1,
          "half of a spectrum");
  const Shape shape = with_dim(half_spectrum.shape(), half_spectrum.rank() - 1, length);
  return transform("IRFFT", half_spectrum, {real_type(half_spectrum.dtype()), shape}, {length});
}

}  // namespace lazuli::hlo
