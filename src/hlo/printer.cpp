#include "hlo/printer.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace lazuli::hlo {
namespace {

std::string dense_elements(const Instruction& constant) {
  const DType dtype = constant.types[0].dtype;
  if (is_bool(dtype)) {  // MLIR packs raw booleans into bits
    std::vector<std::string_view> truths;
    for (const Literal& element : constant.elements) {
      truths.emplace_back(element.truth() ? "true" : "false");
    }
    return truths.size() == 1 ? text(truths) : text('[', truths, ']');
  }
  std::string hex = "\"0x";
  for (const Literal& element : constant.elements) {
    std::array<unsigned char, 16> bytes{};
    element.store(dtype, bytes.data());
    for (int64_t i = 0; i < byte_size(dtype); ++i) {
      hex += "0123456789ABCDEF"[bytes[i] >> 4];
      hex += "0123456789ABCDEF"[bytes[i] & 15];
    }
  }
  return hex + '"';
}

std::string attribute_list(const std::vector<Attribute>& attributes) {
  std::vector<std::string> items;
  for (const auto& [name, value] : attributes) {
    if (const auto* integer = std::get_if<int64_t>(&value)) {
      items.push_back(text(name, " = ", *integer, " : i64"));
    } else if (const auto* ints = std::get_if<Ints>(&value)) {
      items.push_back(text(name, " = array<i64", ints->empty() ? "" : ": ", *ints, '>'));
    } else {
      items.push_back(text(name, " = ", std::get<std::string>(value)));
    }
  }
  return items.empty() ? "" : text(" {", items, '}');
}

std::string type_list(const std::vector<Type>& types) {
  std::vector<std::string> items(types.size());
  std::ranges::transform(types, items.begin(), mlir_type);
  return text('(', items, ')');
}

class Printer {
 public:
  Printer(size_t id_limit, const std::vector<std::string>& locations)
      : names_(id_limit), locations_(locations) {}

  Module run(const Region& main, const std::vector<std::vector<Attribute>>& result_attributes) {
    pack_numbers(main);
    std::vector<std::string> parameters = declare(main.arguments);
    for (const NumberPack& pack : packs_) {
      parameters.push_back(text("%numbers_", name(pack.dtype), ": ", pack_type(pack)));
    }
    std::vector<std::string> results;
    for (const Value& result : main.results) results.push_back(mlir_type(result.type()));
    for (size_t i = 0; i < result_attributes.size(); ++i)
      results[i] += attribute_list(result_attributes[i]);
    out_ = text("module @lazuli {\nfunc.func @main(", parameters, ") -> (", results, ") {\n");
    print_body(main, "func.return");
    return {out_ + "}\n}\n", packs_};
  }

 private:
  static std::string pack_type(const NumberPack& pack) {
    return mlir_type({pack.dtype, {pack.numbers.size()}});
  }

  NumberPack& pack_for(DType dtype) {
    const auto found = std::ranges::find(packs_, dtype, &NumberPack::dtype);
    return found != packs_.end() ? *found : packs_.emplace_back(NumberPack{dtype, {}});
  }

  void pack_numbers(const Region& region) {
    for (const Value& value : std::views::reverse(region.body)) {
      const Instruction& instruction = value.instruction();
      for (const Region& inner : instruction.regions) pack_numbers(inner);
      if (instruction.opcode == opcode::number) {
        Ints& numbers = pack_for(value.dtype()).numbers;
        names_[instruction.id] = text(numbers.size());  // its place, until it is printed
        numbers = joined(std::move(numbers),
                         value.rank() == 0 ? Ints{instruction.index} : instruction.ints("numbers"));
      }
    }
  }

  const std::string& give_name(const Instruction& instruction) {
    return names_[instruction.id] = text('%', next_name_++);
  }

  std::vector<std::string> declare(const Values& arguments) {
    std::vector<std::string> declarations;
    for (const Value& argument : arguments) {
      declarations.push_back(text(give_name(argument.instruction()), ": ",
                                  mlir_type(argument.type()),
                                  attribute_list(argument.instruction().attributes)));
    }
    return declarations;
  }

  std::string name_list(const Values& values) const {
    std::vector<std::string_view> names;
    for (const Value& value : values) names.emplace_back(names_[value.instruction().id]);
    return text('(', names, ')');
  }

  void print_body(const Region& region, std::string_view terminator) {
    for (const Value& value : region.body) {
      const Instruction& instruction = value.instruction();
      if (instruction.opcode == opcode::result) {
        names_[instruction.id] =
            text(names_[instruction.operands[0].instruction().id], '#', instruction.index);
      } else if (instruction.opcode == opcode::relabel) {
        names_[instruction.id] = names_[instruction.operands[0].instruction().id];
      } else if (instruction.opcode == opcode::number) {
        print_number(instruction);
      } else if (instruction.opcode == opcode::constant) {
        out_ += text("  ", give_name(instruction), " = stablehlo.constant dense<",
                     dense_elements(instruction), "> : ", mlir_type(value.type()), '\n');
      } else {
        print_generic(instruction);
      }
    }
    out_ += text("  \"", terminator, '"', name_list(region.results), " : ",
                 type_list(types_of(region.results)), " -> ()\n");
  }

  void print_number(const Instruction& number) {
    const DType dtype = number.types[0].dtype;
    const int64_t place = std::stoll(names_[number.id]);
    const std::string slice = text('%', next_name_++);
    const int64_t count = product(number.types[0].shape).bound();
    const std::string vector = mlir_type({dtype, {count}});
    out_ += text("  ", slice, " = stablehlo.slice %numbers_", name(dtype), " [", place, ':',
                 place + count, "] : (", pack_type(pack_for(dtype)), ") -> ", vector, '\n');
    out_ += text("  ", give_name(number), " = stablehlo.reshape ", slice, " : (", vector, ") -> ",
                 mlir_type(number.types[0]), '\n');
  }

  void print_generic(const Instruction& instruction) {
    const size_t results = instruction.types.size();
    out_ += "  ";
    if (results > 0) {
      out_ += text(give_name(instruction), results > 1 ? text(':', results) : "", " = ");
    }
    out_ += text('"', instruction.opcode, '"', name_list(instruction.operands));
    for (const Region& region : instruction.regions) {
      out_ += &region == &instruction.regions.front() ? " ({\n" : ", {\n";
      if (!region.arguments.empty()) out_ += text("  ^bb0(", declare(region.arguments), "):\n");
      print_body(region,
                 instruction.opcode.starts_with("sdy.") ? "sdy.return" : "stablehlo.return");
      out_ += &region == &instruction.regions.back() ? "  })" : "  }";
    }
    out_ += text(attribute_list(instruction.attributes), " : ",
                 type_list(types_of(instruction.operands)), " -> ", type_list(instruction.types));
    if (instruction.location >= 0) {
      out_ += text(" loc(", mlir_string(locations_[instruction.location]), ')');
    }
    out_ += '\n';
  }

  std::vector<std::string> names_;
  const std::vector<std::string>& locations_;
  std::vector<NumberPack> packs_;
  int64_t next_name_ = 0;
  std::string out_;
};

}  // namespace

Module print(const Region& main, const std::vector<std::vector<Attribute>>& result_attributes,
             size_t id_limit, const std::vector<std::string>& locations) {
  return Printer(id_limit, locations).run(main, result_attributes);
}

}  // namespace lazuli::hlo
