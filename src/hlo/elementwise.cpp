#include "hlo/elementwise.h"

#include <array>
#include <limits>
#include <utility>

#include "hlo/builder.h"
#include "hlo/movement.h"
#include "hlo/padded.h"

namespace lazuli::hlo {
namespace {

Value add_constant(std::vector<Literal> elements, Type type, bool weak = false) {
  return Value(&Builder::current().add({.opcode = opcode::constant,
                                        .types = {std::move(type)},
                                        .elements = std::move(elements),
                                        .weak = weak,
                                        .unrounded = weak}));
}

/// Every elementwise instruction is made here.
Value elementwise(std::string_view opcode, Values operands, DType dtype,
                  std::vector<Attribute> attributes = {}) {
  Shape shape = operands[0].shape();
  for (const Value& operand : operands) {
    if (operand.shape() != shape) shape = broadcast_shapes(shape, operand.shape());
  }
  for (Value& operand : operands) operand = broadcast_to(operand, shape);
  return emit({.opcode = opcode,
               .operands = std::move(operands),
               .types = {{dtype, std::move(shape)}},
               .attributes = std::move(attributes),
               .is_elementwise = true})[0];
}

bool adapts(const Term& term) { return !term.value.defined() || term.value.weak(); }

Value typed(const Term& term, DType dtype) {
  if (!term.value.defined()) return constant(term.literal, dtype);
  require(term.value.weak() || term.value.dtype() == dtype, "operands of one type");
  return cast(term.value, dtype);
}

Values in_one_type(const Term& a, const Term& b) {
  const bool follow_b = !a.value.defined() || (adapts(a) && !adapts(b));
  const DType dtype = (follow_b ? b : a).value.dtype();
  return {typed(a, dtype), typed(b, dtype)};
}

Value compare(Comparison comparison, const Term& a, const Term& b) {
  constexpr std::array directions{"EQ", "NE", "LT", "LE", "GT", "GE"};
  const std::string_view direction = directions.at(static_cast<size_t>(comparison));
  Values operands = in_one_type(a, b);
  const DType dtype = operands[0].dtype();
  const bool is_ordering = comparison != Comparison::eq && comparison != Comparison::ne;
  require(!is_complex(dtype) || !is_ordering, "a type with an order");
  std::vector<Attribute> attributes{
      {"comparison_direction", text("#stablehlo<comparison_direction ", direction, '>')}};
  // Unless told, StableHLO's folder takes constants for unsigned.
  if (is_ordering && is_integer(dtype) && !is_unsigned(dtype))
    attributes.push_back({"compare_type", std::string("#stablehlo<comparison_type SIGNED>")});
  const Value result =
      elementwise("stablehlo.compare", std::move(operands), DType::pred, std::move(attributes));
  result.instruction().meaning = comparison;
  return result;
}

/// The verifier would refuse these operands later, when no CPU kernel can step in any more.
Value checked(Value result, bool (*accepts)(DType)) {
  require(accepts(result.dtype()), "a type that the instruction takes");
  return result;
}

bool is_number(DType dtype) { return !is_bool(dtype); }
bool is_real_number(DType dtype) { return is_integer(dtype) || is_floating(dtype); }
bool has_bits(DType dtype) { return !is_inexact(dtype); }

Value inexact(std::string_view opcode, Value x) { return checked(unary(opcode, x), is_inexact); }
Value rounding(std::string_view opcode, Value x) { return checked(unary(opcode, x), is_floating); }

}  // namespace

Value constant(Literal number, DType dtype) { return add_constant({number}, {dtype, {}}); }

Value weak_constant(Literal number) { return add_constant({number}, {number.dtype(), {}}, true); }

Value constant(std::vector<Literal> elements, DType dtype) {
  if (elements.empty()) return full({0}, 0, dtype);
  Type type{dtype, {elements.size()}};
  return add_constant(std::move(elements), std::move(type));
}

Value full(const Shape& shape, Literal number, DType dtype) {
  return broadcast_to(constant(number, dtype), shape);
}

Value iota(const Shape& shape, int64_t axis, DType dtype) {
  if (is_bool(dtype) || is_16_bit_float(dtype)) return cast(iota(shape, axis), dtype);
  require(axis >= 0 && axis < std::ssize(shape), "an axis within the rank");
  return emit("stablehlo.iota", {}, {dtype, shape}, {{"iota_dimension", axis}});
}

Value size_value(Dim size, DType dtype) {
  return size.is_open() ? cast(padded::size_value(size), dtype) : constant(size.fixed(), dtype);
}

Value cast(Value x, DType dtype) {
  const Instruction& source = x.instruction();
  if (source.unrounded && (source.weak || x.dtype() != dtype)) {
    return Value(&Builder::current().add({.opcode = source.opcode,
                                          .types = {{dtype, {}}},
                                          .elements = source.elements,
                                          .index = source.index}));
  }
  if (source.weak) x = source.operands[0];  // a weak size
  if (x.dtype() == dtype) return x;
  if (is_bool(dtype)) return ne(x, 0);
  if (is_complex(x.dtype()) && !is_complex(dtype)) return cast(real(x), dtype);
  if (is_complex(dtype) && !is_complex(x.dtype())) return complex(cast(x, real_type(dtype)), 0);
  // XLA takes a product with a converted mask for a choice, and so NaN times false for 0.
  if (is_bool(x.dtype()) && is_floating(dtype)) return select(x, constant(1, dtype), 0);
  // XLA saturates, where PyTorch goes through a wider integer and wraps around.
  if (is_floating(x.dtype()) && is_integer(dtype) && byte_size(dtype) < 4) x = cast(x, DType::s32);
  return elementwise("stablehlo.convert", {x}, dtype);
}

Value bitcast(Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  require(is_real_number(x.dtype()) && is_real_number(dtype), "real types");
  const int64_t from = byte_size(x.dtype());
  const int64_t to = byte_size(dtype);
  if (from == to) return elementwise("stablehlo.bitcast_convert", {x}, dtype);
  Shape shape = x.shape();
  if (from > to) {
    shape.emplace_back(from / to);
  } else {
    require(x.dim(-1) == to / from, "a last axis as long as the new type");
    shape.pop_back();
  }
  return emit("stablehlo.bitcast_convert", {x}, {dtype, shape});
}

Value unary(std::string_view opcode, Value x) { return elementwise(opcode, {x}, x.dtype()); }

Value binary(std::string_view opcode, const Term& a, const Term& b) {
  Values operands = in_one_type(a, b);
  const DType dtype = operands[0].dtype();
  return elementwise(opcode, std::move(operands), dtype);
}

Value operator+(const Term& a, const Term& b) {
  const Values operands = in_one_type(a, b);
  // StableHLO's folder lets a sum of two boolean constants wrap around.
  const auto* opcode = is_bool(operands[0].dtype()) ? "stablehlo.or" : "stablehlo.add";
  return binary(opcode, operands[0], operands[1]);
}
Value operator*(const Term& a, const Term& b) { return binary("stablehlo.multiply", a, b); }
Value operator-(const Term& a, const Term& b) {
  return checked(binary("stablehlo.subtract", a, b), is_number);
}
Value operator/(const Term& a, const Term& b) {
  return checked(binary("stablehlo.divide", a, b), is_number);
}
Value operator%(const Term& a, const Term& b) {
  return checked(binary("stablehlo.remainder", a, b), is_real_number);
}
Value operator&(const Term& a, const Term& b) {
  return checked(binary("stablehlo.and", a, b), has_bits);
}
Value operator|(const Term& a, const Term& b) {
  return checked(binary("stablehlo.or", a, b), has_bits);
}
Value operator^(const Term& a, const Term& b) {
  return checked(binary("stablehlo.xor", a, b), has_bits);
}
Value operator<<(const Term& a, const Term& b) {
  return checked(binary("stablehlo.shift_left", a, b), is_integer);
}

Value operator>>(const Term& a, const Term& b) {
  const Values operands = in_one_type(a, b);
  const auto* opcode = is_unsigned(operands[0].dtype()) ? "stablehlo.shift_right_logical"
                                                        : "stablehlo.shift_right_arithmetic";
  return checked(binary(opcode, operands[0], operands[1]), is_integer);
}

Value operator-(Value x) { return checked(unary("stablehlo.negate", x), is_number); }
Value operator~(Value x) { return checked(unary("stablehlo.not", x), has_bits); }

Value operator<(const Term& a, const Term& b) { return compare(Comparison::lt, a, b); }
Value operator<=(const Term& a, const Term& b) { return compare(Comparison::le, a, b); }
Value operator>(const Term& a, const Term& b) { return compare(Comparison::gt, a, b); }
Value operator>=(const Term& a, const Term& b) { return compare(Comparison::ge, a, b); }
Value eq(const Term& a, const Term& b) { return compare(Comparison::eq, a, b); }
Value ne(const Term& a, const Term& b) { return compare(Comparison::ne, a, b); }

Value select(Value condition, const Term& if_true, const Term& if_false) {
  require(is_bool(condition.dtype()), "a boolean condition");
  const Values choices = in_one_type(if_true, if_false);
  return elementwise("stablehlo.select", {condition, choices[0], choices[1]}, choices[0].dtype());
}

Value maximum(const Term& a, const Term& b) { return binary("stablehlo.maximum", a, b); }
Value minimum(const Term& a, const Term& b) { return binary("stablehlo.minimum", a, b); }
Value clamp(Value x, const Term& low, const Term& high) { return minimum(maximum(x, low), high); }

Value pow(const Term& base, const Term& exponent) {
  return checked(binary("stablehlo.power", base, exponent), is_number);
}
Value atan2(const Term& y, const Term& x) {
  return checked(binary("stablehlo.atan2", y, x), is_inexact);
}

Value hypot(Value a, Value b) {
  // XLA avoids overflow by dividing, which rounds. A power of two does not.
  const double far = a.dtype() == DType::f64 ? 0x1p450 : 0x1p50;
  const double shift = a.dtype() == DType::f64 ? 0x1p600 : 0x1p90;
  const Value larger = maximum(abs(a), abs(b));
  const Value one = constant(1, a.dtype());
  const Value scale = select(larger > far, 1 / shift, select(larger < 1 / far, shift, one));
  const Value x = a * scale;
  const Value y = b * scale;
  const double infinity = std::numeric_limits<double>::infinity();
  return select(eq(abs(a), infinity) | eq(abs(b), infinity), infinity, sqrt(x * x + y * y) / scale);
}

Value abs(Value x) {
  if (is_bool(x.dtype()) || is_unsigned(x.dtype())) return x;
  return is_complex(x.dtype()) ? hypot(real(x), imag(x)) : unary("stablehlo.abs", x);
}

Value sign(Value x) {
  if (is_bool(x.dtype()) || is_unsigned(x.dtype())) return cast(ne(x, 0), x.dtype());
  return unary("stablehlo.sign", x);
}

Value exp(Value x) { return inexact("stablehlo.exponential", x); }
Value expm1(Value x) { return inexact("stablehlo.exponential_minus_one", x); }
Value log(Value x) { return inexact("stablehlo.log", x); }
Value log1p(Value x) { return inexact("stablehlo.log_plus_one", x); }
Value sqrt(Value x) { return inexact("stablehlo.sqrt", x); }
Value rsqrt(Value x) { return inexact("stablehlo.rsqrt", x); }
Value sin(Value x) { return inexact("stablehlo.sine", x); }
Value cos(Value x) { return inexact("stablehlo.cosine", x); }
Value tanh(Value x) { return inexact("stablehlo.tanh", x); }
Value sigmoid(Value x) { return inexact("stablehlo.logistic", x); }

Value erf(Value x) { return checked(unary("chlo.erf", x), is_floating); }

Value floor(Value x) { return rounding("stablehlo.floor", x); }
Value ceil(Value x) { return rounding("stablehlo.ceil", x); }
Value trunc(Value x) { return select(x < 0, ceil(x), floor(x)); }
Value round(Value x) { return rounding("stablehlo.round_nearest_even", x); }
Value is_nan(Value x) { return ne(x, x); }

Value is_finite(Value x) {
  if (is_complex(x.dtype())) return is_finite(real(x)) & is_finite(imag(x));
  if (!is_floating(x.dtype())) return full(x.shape(), true, DType::pred);
  return elementwise("stablehlo.is_finite", {x}, DType::pred);
}

Value real(Value x) {
  return is_complex(x.dtype()) ? elementwise("stablehlo.real", {x}, real_type(x.dtype())) : x;
}

Value imag(Value x) {
  if (!is_complex(x.dtype())) return full_like(x, 0);
  return elementwise("stablehlo.imag", {x}, real_type(x.dtype()));
}

Value conj(Value x) { return is_complex(x.dtype()) ? complex(real(x), -imag(x)) : x; }

Value complex(const Term& real, const Term& imag) {
  Values parts = in_one_type(real, imag);
  const DType part = parts[0].dtype();
  require(part == DType::f32 || part == DType::f64, "parts of f32 or f64");
  return elementwise("stablehlo.complex", std::move(parts), complex_type(part));
}

}  // namespace lazuli::hlo
