// A program is a list of instructions; a Value is a handle to the result of one.
#pragma once

#include <any>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"
#include "base/literal.h"
#include "hlo/shape.h"

namespace lazuli::hlo {

struct Type {
  DType dtype{};
  Shape shape;
  bool operator==(const Type&) const = default;
};

struct Instruction;

/// An array in the program being built. Cheap to copy, and valid as long as its Builder is.
class Value {
 public:
  /// No value: an optional argument that is absent, or a result that was not asked for.
  Value() = default;
  explicit Value(Instruction* instruction) : instruction_(instruction) {}

  bool defined() const { return instruction_ != nullptr; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return std::ssize(shape()); }
  /// Negative axes count from the end, here and in `size`; nowhere else in this folder.
  Dim dim(int64_t axis) const;
  int64_t size(int64_t axis) const { return dim(axis).fixed(); }
  Dim count() const { return product(shape()); }
  bool empty() const { return count() == 0; }

  /// A Python number: it takes the type of whatever it is combined with.
  bool weak() const;
  /// Whether it is known, while building, to hold `number` everywhere.
  bool is_constant(double number) const;

  Instruction& instruction() const;

 private:
  Instruction* instruction_ = nullptr;
};

using Values = std::vector<Value>;

/// Printed as `name = 1 : i64`, `name = array<i64: 1, 2>`, or with the MLIR text given.
struct Attribute {
  std::string_view name;
  std::variant<int64_t, Ints, std::string> value;
};

struct Region {
  Values arguments, body, results;
};

/// The opcodes that are not printed as they stand.
namespace opcode {
inline constexpr std::string_view argument = "argument";
/// One of the results of its operand, an instruction that has several.
inline constexpr std::string_view result = "result";
/// A scalar that is passed at each launch.
inline constexpr std::string_view number = "number";
/// Its operand under other sizes, which have the same bounds.
inline constexpr std::string_view relabel = "relabel";
inline constexpr std::string_view constant = "stablehlo.constant";
}  // namespace opcode

struct Instruction {
  std::string_view opcode;
  Values operands;
  std::vector<Type> types;  // one for each result
  std::vector<Attribute> attributes;
  std::vector<Region> regions;
  std::vector<Literal> elements;  // of a constant
  int64_t index = 0;              // which result, or which number
  Value origin;                   // of a relabel: the array that `reflow` took the elements from
  bool weak = false;
  bool unrounded = false;  // a constant or number that a cast converts on the host
  bool has_effects = false;
  bool is_elementwise = false;
  /// What it does, as a struct that passes can read: a composite (composite.h), a Comparison, or
  /// the Donation of a parameter.
  std::any meaning;
  Values (*expand)(const Instruction&) = nullptr;  // of a composite
  int64_t id = 0;                                  // its position in the Builder
  int64_t location = -1;

  const Ints& ints(std::string_view attribute) const;
  int64_t integer(std::string_view attribute) const;
  /// Null unless it has such a meaning.
  template <class Meaning>
  const Meaning* as() const {
    return std::any_cast<Meaning>(&meaning);
  }
};

/// Marks a parameter whose memory one of the program's results takes over.
struct Donation {
  int64_t result = 0;
};

inline bool is_broadcast(Value x) { return x.instruction().opcode == "stablehlo.broadcast_in_dim"; }

/// Appends an instruction with one result to the program being built.
Value emit(std::string_view opcode, Values operands, Type type,
           std::vector<Attribute> attributes = {});

/// Appends an instruction with any number of results.
Values emit(Instruction instruction);

/// Builds a region. Its body may use values from outside.
Region region(const std::vector<Type>& arguments, const std::function<Values(const Values&)>& body);

/// A region like `original`, for another instruction.
Region copy_of(const Region& original);

std::vector<Type> types_of(const Values& values);

/// Such as "tensor<2x3xf32>".
std::string mlir_type(const Type& type);
/// An MLIR string literal that holds `raw`, whatever its characters.
std::string mlir_string(std::string_view raw);

}  // namespace lazuli::hlo
