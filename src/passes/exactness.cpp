#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <sstream>
#include <unordered_map>

#include "hlo/elementwise.h"
#include "hlo/movement.h"
#include "passes/passes.h"

namespace lazuli::passes {
namespace {

/// What XLA may find behind a value, once it has looked through moves. A set of these is a mask.
enum Origin : uint8_t {
  product = 1 << 0,
  scaled = 1 << 1,   // a product with a constant or a broadcast
  shifted = 1 << 2,  // a sum with a constant
  quotient = 1 << 3,
  exponential = 1 << 4,
  power = 1 << 5,  // roots too
  anything = (1 << 6) - 1,
};
using Origins = uint8_t;

std::string_view name_of(const Instruction& instruction) {
  return instruction.opcode.substr(instruction.opcode.find('.') + 1);  // npos + 1 is 0
}

bool is_chlo(const Instruction& instruction) { return instruction.opcode.starts_with("chlo."); }

/// Whether XLA may find the operands' elements in the result as they are.
bool passes_on(const Instruction& instruction) {
  static const auto names = [] {
    std::istringstream words(
        "abs broadcast_in_dim complex concatenate convert dynamic_slice dynamic_update_slice "
        "gather imag maximum minimum negate optimization_barrier pad real reshape result "
        "reverse select slice transpose");
    using Words = std::istream_iterator<std::string>;
    return std::set<std::string, std::less<>>(Words(words), Words());
  }();
  return names.contains(name_of(instruction));
}

/// No compiler can tell that this is `x`, and it costs a comparison and a blend.
Value opaque(Value x) {
  if (is_complex(x.dtype())) return complex(opaque(real(x)), opaque(imag(x)));
  const Value is_nan =
      emit("stablehlo.compare", {x, x}, {DType::pred, x.shape()},
           {{"comparison_direction", std::string("#stablehlo<comparison_direction NE>")}});
  const Value nan = full_like(x, std::numeric_limits<double>::quiet_NaN());
  return emit("stablehlo.select", {is_nan, nan, x}, x.type());
}

Value complex_product(Value a, Value b) {
  const auto times = [](Value x, Value y) { return opaque(x * y); };
  return complex(times(real(a), real(b)) - times(imag(a), imag(b)),
                 times(real(a), imag(b)) + times(imag(a), real(b)));
}

class Guard {
 public:
  Values operator()(Instruction& instruction) {
    const Value replacement = replace(instruction);
    if (!replacement.defined()) hide_operands(instruction);
    facts_[&instruction] = facts_about(instruction);
    return replacement.defined() ? Values{replacement} : Values();
  }

 private:
  struct Facts {
    Origins origins = 0;
    bool is_constant = false;  // once XLA has folded what it can
    bool is_spread = false;    // a broadcast, or made of broadcasts
  };

  Facts facts(Value x) const {
    const auto found = facts_.find(&x.instruction());
    return found == facts_.end() ? Facts() : found->second;
  }

  bool has_operand(const Instruction& instruction, bool Facts::* fact) const {
    return std::ranges::any_of(instruction.operands, [&](Value x) { return facts(x).*fact; });
  }

  Value replace(const Instruction& instruction) {
    const std::string_view name = name_of(instruction);
    if (name != "abs" && name != "multiply") return {};
    const Value x = instruction.operands[0];
    const Value y = instruction.operands.back();
    if (name == "multiply" && is_complex(x.dtype())) return complex_product(x, y);
    if (!is_integer(x.dtype()) || is_unsigned(x.dtype())) return {};
    // XLA takes these for positive, though they may have wrapped round.
    if (name == "abs") return maximum(x, -x);
    const auto is_argument = [](Value each) {
      return each.instruction().opcode == opcode::argument;
    };
    const bool may_be_square =
        &x.instruction() == &y.instruction() ||
        (!has_operand(instruction, &Facts::is_constant) && !(is_argument(x) && is_argument(y)));
    if (!may_be_square) return {};
    const DType bits = unsigned_type(byte_size(x.dtype()));
    return bitcast(bitcast(x, bits) * bitcast(y, bits), x.dtype());
  }

  /// The origins of its `position`th operand with which XLA or LLVM would merge the instruction.
  Origins merged_with(const Instruction& instruction, size_t position) const {
    static const std::map<std::string_view, Origins> always{{"add", product},
                                                            {"subtract", product},
                                                            {"reduce", product},
                                                            {"reduce_window", product},
                                                            {"scatter", product},
                                                            {"sqrt", product},
                                                            {"rsqrt", quotient | power},
                                                            {"log", exponential | power},
                                                            {"log_plus_one", product},
                                                            {"power", exponential | power},
                                                            {"divide", quotient | exponential}};
    if (is_chlo(instruction)) return anything;
    const std::string_view name = name_of(instruction);
    const auto found = always.find(name);
    Origins origins = found == always.end() ? 0 : found->second;
    if (instruction.operands.size() != 2) return origins;
    const Facts other = facts(instruction.operands[1 - position]);
    if (name == "divide") origins |= position == 1 ? power : 0;
    if (name == "add" || name == "subtract") origins |= other.is_constant ? shifted : 0;
    if (name == "multiply") {
      origins |= other.origins & (exponential | power | scaled);
      origins |= other.is_constant || other.is_spread ? scaled : 0;
    }
    return origins;
  }

  void hide_operands(Instruction& instruction) {
    Values& operands = instruction.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Facts known = facts(operands[i]);
      if (known.origins == 0 || known.is_constant || !is_inexact(operands[i].dtype()) ||
          (known.origins & merged_with(instruction, i)) == 0)
        continue;
      operands[i] = opaque(operands[i]);
      facts_[&operands[i].instruction()] = {.is_spread = known.is_spread};
    }
    // XLA would multiply by a constant's reciprocal, and 49 / 49 would be less than 1.
    if (name_of(instruction) == "divide" && is_floating(operands[0].dtype()) &&
        facts(operands[1]).is_constant) {
      operands[1] = select(is_nan(operands[0]), operands[0], operands[1]);
    }
  }

  Origins made_by(const Instruction& instruction) const {
    static const std::map<std::string_view, Origins> always{
        {"multiply", product},  {"divide", quotient},
        {"logistic", quotient}, {"exponential", exponential},
        {"sqrt", power},        {"power", power | product | quotient},
        {"rsqrt", power},       {"dot_general", product},
        {"if", anything},       {"while", anything}};
    if (is_chlo(instruction)) return anything;
    const std::string_view name = name_of(instruction);
    const auto found = always.find(name);
    Origins origins = found == always.end() ? 0 : found->second;
    const bool with_constant = has_operand(instruction, &Facts::is_constant);
    if (name == "multiply" && (with_constant || has_operand(instruction, &Facts::is_spread)))
      origins |= scaled;
    if ((name == "add" || name == "subtract") && with_constant) origins |= shifted;
    // Only an outer product becomes a multiplication.
    if (name == "dot_general" && !has_axis_of_one(instruction.operands[0])) return 0;
    return origins;
  }

  static bool has_axis_of_one(Value x) { return x.rank() == 0 || contains(bounds(x.shape()), 1); }

  Facts facts_about(const Instruction& instruction) const {
    const Values& operands = instruction.operands;
    const auto holds_for_all = [&](bool Facts::* fact) {
      return !operands.empty() &&
             std::ranges::all_of(operands, [&](Value x) { return facts(x).*fact; });
    };
    Facts found{made_by(instruction),
                instruction.opcode == opcode::constant || holds_for_all(&Facts::is_constant),
                name_of(instruction) == "broadcast_in_dim" || holds_for_all(&Facts::is_spread)};
    // A constant may turn out to be the identity, as in `x * 1`.
    const bool may_vanish = operands.size() == 2 && has_operand(instruction, &Facts::is_constant);
    if (passes_on(instruction) || may_vanish) {
      for (const Value& operand : operands) found.origins |= facts(operand).origins;
    }
    return found;
  }

  std::unordered_map<const Instruction*, Facts> facts_;
};

}  // namespace

void keep_arithmetic_as_written(Builder& program) { program.rewrite(Guard()); }

}  // namespace lazuli::passes
