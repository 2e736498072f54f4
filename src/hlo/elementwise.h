// Constants, conversions and arithmetic. Operands broadcast as in NumPy. Their types have to be
// equal, or the call is declined; only literals and weak values adapt to the other operand.
#pragma once

#include "hlo/value.h"

namespace lazuli::hlo {

Value constant(Literal number, DType dtype);
/// A constant that behaves like a Python number.
Value weak_constant(Literal number);
/// A vector. Its elements are written into the program, so keep it short.
Value constant(std::vector<Literal> elements, DType dtype);
Value full(const Shape& shape, Literal number, DType dtype);
inline Value full_like(Value like, Literal number) {
  return full(like.shape(), number, like.dtype());
}
/// Each element's index along `axis`.
Value iota(const Shape& shape, int64_t axis, DType dtype = DType::s64);
/// A size as a scalar, for the divisor of a mean and the like.
Value size_value(Dim size, DType dtype);

/// Converts as PyTorch does: to bool by comparing with 0, from complex by taking the real part.
Value cast(Value x, DType dtype);
/// The type to compute in: f32 for 16-bit floats, as PyTorch does.
constexpr DType compute_type(DType dtype) { return is_16_bit_float(dtype) ? DType::f32 : dtype; }
inline Value widened(Value x) { return cast(x, compute_type(x.dtype())); }
/// Reinterprets the bits. A narrower type adds a last axis, and a wider one consumes it.
Value bitcast(Value x, DType dtype);

/// A Value, or a number that takes the type of the Value it meets.
struct Term {
  Term(Value value) : value(value) {}
  Term(Literal literal) : literal(literal) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Term(T number) : literal(number) {}

  Value value;
  Literal literal;
};

/// For the elementwise instructions that have no function below, such as "chlo.lgamma".
Value unary(std::string_view opcode, Value x);
Value binary(std::string_view opcode, const Term& a, const Term& b);

Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
/// Integers are divided towards zero.
Value operator/(const Term& a, const Term& b);
/// Takes the sign of `a`, as in C.
Value operator%(const Term& a, const Term& b);
Value operator&(const Term& a, const Term& b);
Value operator|(const Term& a, const Term& b);
Value operator^(const Term& a, const Term& b);
Value operator<<(const Term& a, const Term& b);
/// Arithmetic for signed types, logical for unsigned ones.
Value operator>>(const Term& a, const Term& b);
Value operator-(Value x);
Value operator~(Value x);

/// The meaning of the instructions that these make.
enum class Comparison : uint8_t { eq, ne, lt, le, gt, ge };
inline bool compares(Value x, Comparison wanted) {
  const auto* comparison = x.instruction().as<Comparison>();
  return comparison != nullptr && *comparison == wanted;
}

Value operator<(const Term& a, const Term& b);
Value operator<=(const Term& a, const Term& b);
Value operator>(const Term& a, const Term& b);
Value operator>=(const Term& a, const Term& b);
Value eq(const Term& a, const Term& b);
Value ne(const Term& a, const Term& b);
Value select(Value condition, const Term& if_true, const Term& if_false);

/// These three propagate NaN.
Value maximum(const Term& a, const Term& b);
Value minimum(const Term& a, const Term& b);
Value clamp(Value x, const Term& low, const Term& high);

Value pow(const Term& base, const Term& exponent);
Value atan2(const Term& y, const Term& x);
/// Exact wherever the squares and the root are, as for 5 and 12. Takes f32 or f64.
Value hypot(Value a, Value b);
Value abs(Value x);
Value sign(Value x);
Value exp(Value x);
Value expm1(Value x);
Value log(Value x);
Value log1p(Value x);
Value sqrt(Value x);
Value rsqrt(Value x);
Value sin(Value x);
Value cos(Value x);
Value tanh(Value x);
Value sigmoid(Value x);
Value erf(Value x);
Value floor(Value x);
Value ceil(Value x);
Value trunc(Value x);
/// Ties go to the even neighbour.
Value round(Value x);
Value is_nan(Value x);
Value is_finite(Value x);

/// These three take real arrays too.
Value real(Value x);
Value imag(Value x);
Value conj(Value x);
Value complex(const Term& real, const Term& imag);

}  // namespace lazuli::hlo
