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
  /// `calls_kernels` lets the program call src/cpu/kernels, which ties it to this process's CPU plugin.
  explicit Builder(bool calls_kernels = false);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  static Builder& current();
  bool calls_kernels() const { return calls_kernels_; }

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

  /// Calls `replace` on each instruction in turn, those of inner regions first. What it appends
  /// comes before that instruction, and a value that it returns takes the instruction's place.
  /// Gives what has become of `results`.
  Values rewrite(Values results, const std::function<Value(Value)>& replace);

  /// StableHLO text, without the instructions that `results` do not need. `attributes` is empty, or
  /// has those of each result.
  Module finish(const Values& results,
                const std::vector<std::vector<Attribute>>& attributes = {}) const;

 private:
  Instruction& store(Instruction instruction);
  void rewrite(Region& region, const std::function<Value(Value)>& replace, Values& replacements);

  Builder* outer_;
  bool calls_kernels_;
  std::deque<Instruction> instructions_;
  std::vector<std::string> locations_;
  Region main_;
  Region* open_ = &main_;
};

}  // namespace lazuli::hlo
