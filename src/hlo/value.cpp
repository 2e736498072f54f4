#include "hlo/value.h"

#include <unordered_map>
#include <utility>

#include "hlo/builder.h"

namespace lazuli::hlo {
namespace {

const Attribute& find_attribute(const Instruction& instruction, std::string_view name) {
  for (const Attribute& each : instruction.attributes) {
    if (each.name == name) return each;
  }
  bug(text(instruction.opcode, " has no attribute ", name));
}

using Copies = std::unordered_map<const Instruction*, Value>;

Region copy_region(const Region& original, Copies& copies) {
  const auto copied = [&](Values values) {
    for (Value& value : values) {
      if (const auto found = copies.find(&value.instruction()); found != copies.end())
        value = found->second;
    }
    return values;
  };
  return region(types_of(original.arguments), [&](const Values& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i)
      copies[&original.arguments[i].instruction()] = arguments[i];
    for (const Value& value : original.body) {
      Instruction copy = value.instruction();
      copy.operands = copied(copy.operands);
      for (Region& inner : copy.regions) inner = copy_region(inner, copies);
      copies[&value.instruction()] = Value(&Builder::current().add(std::move(copy)));
    }
    return copied(original.results);
  });
}

}  // namespace

Instruction& Value::instruction() const {
  require(defined(), "a tensor");
  return *instruction_;
}

const Type& Value::type() const { return instruction().types.front(); }

Dim Value::dim(int64_t axis) const {
  require(axis >= -rank() && axis < rank(), "an axis within the rank");
  return shape()[axis < 0 ? axis + rank() : axis];
}

bool Value::weak() const { return instruction().weak; }

bool Value::is_constant(double number) const {
  const Instruction& source = instruction();
  if (source.opcode == "stablehlo.broadcast_in_dim") return source.operands[0].is_constant(number);
  return source.elements.size() == 1 && source.elements[0].equals(number);
}

const Ints& Instruction::ints(std::string_view attribute) const {
  return std::get<Ints>(find_attribute(*this, attribute).value);
}

int64_t Instruction::integer(std::string_view attribute) const {
  return std::get<int64_t>(find_attribute(*this, attribute).value);
}

Value emit(std::string_view opcode, Values operands, Type type, std::vector<Attribute> attributes) {
  Instruction instruction{
      .opcode = opcode, .operands = std::move(operands), .attributes = std::move(attributes)};
  instruction.types.push_back(std::move(type));
  return Value(&Builder::current().add(std::move(instruction)));
}

Values emit(Instruction instruction) {
  Builder& builder = Builder::current();
  Instruction& whole = builder.add(std::move(instruction));
  if (whole.types.size() == 1) return {Value(&whole)};
  Values results;
  for (const Type& type : whole.types) {
    results.emplace_back(&builder.add({.opcode = opcode::result,
                                       .operands = {Value(&whole)},
                                       .types = {type},
                                       .index = std::ssize(results)}));
  }
  return results;
}

Region region(const std::vector<Type>& arguments,
              const std::function<Values(const Values&)>& body) {
  return Builder::current().region(arguments, body);
}

Region copy_of(const Region& original) {
  Copies copies;
  return copy_region(original, copies);
}

std::vector<Type> types_of(const Values& values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

std::string mlir_type(const Type& type) {
  std::string out = "tensor<";
  for (const Dim& size : type.shape) out += text(size.bound(), 'x');
  return text(out, mlir_name(type.dtype), '>');
}

std::string mlir_string(std::string_view raw) {
  std::string out = "\"";
  for (const char character : raw) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
      out += character;
    } else {
      out += text('\\', "0123456789ABCDEF"[byte >> 4], "0123456789ABCDEF"[byte & 15]);
    }
  }
  return out + '"';
}

}  // namespace lazuli::hlo
