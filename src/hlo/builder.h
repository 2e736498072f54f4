#pragma once

#include <deque>
#include <string>
#include <vector>

#include "hlo/value.h"

namespace lazuli::hlo {

/// A vector parameter that carries all the run-time numbers that are wanted in one type.
struct NumberPack {
  DType dtype{};
  Ints numbers;  // each element's number, as given to Builder::number
};

struct Module {
  std::string text;
  std::vector<NumberPack> packs;  // they follow the other parameters
};

/// Owns one program. While it lives, its thread's operations on Values append to it.
class Builder {
 public:
  /// `stays_in_process` lets the program call functions of ours, with `ffi_call`.
  explicit Builder(bool stays_in_process = false);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  static Builder& current();
  bool stays_in_process() const { return stays_in_process_; }

  /// `attributes` are those of the argument of `main`.
  Value parameter(Type type, std::vector<Attribute> attributes = {});
  /// The `index`th scalar given at launch. It reaches the program only in the types that it is
  /// cast to, so a double that meets f32 arrays brings no f64 along.
  Value number(int64_t index, DType dtype, bool weak);
  /// Marks the instructions that follow with `where`, which shows in XLA's dumps and profiles.
  void locate(std::string where);

  Instruction& add(Instruction instruction);
  Region region(const std::vector<Type>& arguments,
                const std::function<Values(const Values&)>& body);

  /// Ends the building. `attributes` is empty, or has those of each result.
  void set_results(Values results, std::vector<std::vector<Attribute>> attributes = {});
  /// The program, for passes to read and change.
  Region& main() { return main_; }

  /// Gives what takes the place of each of an instruction's results, or nothing to leave it.
  using Rule = std::function<Values(Instruction&)>;
  enum class Visits : uint8_t { old_ones, new_ones_too };
  /// Applies `rule` to each instruction that the results need, in order and to those of inner
  /// regions first. What it appends comes before that instruction.
  void rewrite(const Rule& rule, Visits visits = Visits::old_ones);

  /// MLIR text, without the instructions that the results do not need. It is StableHLO once all
  /// composites have been expanded.
  Module print();

 private:
  class Rewriter;

  Instruction& store(Instruction instruction);
  void drop_unused();

  Builder* outer_;
  bool stays_in_process_;
  std::deque<Instruction> instructions_;
  std::vector<std::string> locations_;
  int64_t location_ = -1;
  Region main_;
  std::vector<std::vector<Attribute>> result_attributes_;
  Region* open_ = &main_;
};

}  // namespace lazuli::hlo
