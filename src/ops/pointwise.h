// What all pointwise ops share: the types they take, promotion, and the strides of their results.
#pragma once

#include <limits>
#include <numbers>
#include <span>

#include "lower/lowering.h"  // IWYU pragma: export

namespace lazuli::lower {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The types that an op's CPU kernel is written for.
struct Domain {
  uint32_t types = 0;
  /// Booleans and integers are taken too, and become the default float type.
  bool converts_integers = false;

  constexpr bool has(DType dtype) const { return (types >> static_cast<int>(dtype) & 1) != 0; }
  constexpr Domain operator|(Domain other) const {
    return {types | other.types, converts_integers || other.converts_integers};
  }
  template <class... DTypes>
  static constexpr Domain of(DTypes... dtypes) {
    return {((1U << static_cast<int>(dtypes)) | ...)};
  }
};

inline constexpr Domain booleans = Domain::of(DType::pred);

inline constexpr Domain integers =
    Domain::of(DType::u8, DType::s8, DType::s16, DType::s32, DType::s64);
inline constexpr Domain wide_unsigned = Domain::of(DType::u16, DType::u32, DType::u64);
inline constexpr Domain wide_floats = Domain::of(DType::f32, DType::f64);
inline constexpr Domain floats = wide_floats | Domain::of(DType::f16, DType::bf16);
inline constexpr Domain complexes = Domain::of(DType::c64, DType::c128);
inline constexpr Domain reals = integers | floats;
inline constexpr Domain ordered = booleans | reals;
inline constexpr Domain numbers = reals | complexes;
inline constexpr Domain any_type = booleans | numbers | wide_unsigned;
inline constexpr Domain as_wide_floats{wide_floats.types, true};
inline constexpr Domain as_floats = as_wide_floats | floats;
inline constexpr Domain as_inexact = as_floats | complexes;

/// One call of a pointwise op, as TensorIterator sees it.
class Pointwise {
 public:
  /// `operands` are in the order that the CPU kernel gives them, as the first has the most say
  /// about strides. Undefined ones are skipped.
  Pointwise(const Tensors& operands, Domain domain);

  /// The type that the operands are promoted to.
  DType dtype() const { return dtype_; }
  /// An operand, promoted and then widened for computing.
  Value operator()(Value operand) const { return widen(cast(operand, dtype_)); }
  /// A scalar argument that the kernel reads in the type it computes in.
  Value number(Value scalar) const { return checked_cast(scalar, compute_type(dtype_)); }
  /// A scalar argument that the kernel reads in the operands' type.
  Value rounded_number(Value scalar) const { return widen(checked_cast(scalar, dtype_)); }

  /// Rounds `value` to the promoted type, unless it is a truth or the real measure of a complex
  /// number, and gives it the CPU's strides.
  Tensor result(Value value) const;

 private:
  Tensors operands_;
  DType dtype_;
};

/// Rows for tables of ops that have no arguments but their operands. The functions get operands
/// that are promoted and widened.
struct UnaryOp {
  const char* name;
  Domain domain;
  Value (*function)(Value);
};

struct BinaryOp {
  const char* name;
  /// Separated by spaces; "default" stands for the overload that has no name.
  const char* overloads;
  Domain domain;
  Value (*function)(Value, Value);
};

std::vector<Lowering> lowerings_of(std::span<const UnaryOp> table);
std::vector<Lowering> lowerings_of(std::span<const BinaryOp> table);

void require_not_negative(Value number);

Value is_infinite(Value x);
/// A float's bits as a signed integer.
Value bits_of(Value x);
/// True for -0 too.
Value sign_bit(Value x);
Value copy_sign(Value magnitude, Value sign);

}  // namespace lazuli::lower
