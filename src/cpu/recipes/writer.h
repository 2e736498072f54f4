#pragma once

#include <deque>
#include <unordered_map>

#include "cpu/kernels/loop.h"
#include "cpu/passes.h"
#include "cpu/recipes/array.h"
#include "cpu/recipes/recipe.h"

namespace lazuli::cpu {

/// Walks back from a call's results, and appends a step for whatever has to lie in memory. It
/// throws Declined at what it cannot do well.
class RecipeWriter {
 public:
  /// Up to so many elements, a call's time is overhead, and any way of computing it beats
  /// PyTorch's.
  static constexpr int64_t small = 4096;

  Recipe write(const std::vector<Laid>& operands, const std::vector<Laid>& results,
               const std::vector<Overwrite>& overwrites);

 private:
  /// A value, and where it is to go.
  struct Goal {
    Value value;
    Array to;
  };

  struct Note {
    std::optional<Array> array;    // once it lies in memory
    std::optional<Array> dense;    // a copy, if that is not
    std::optional<Array> home;     // a result's memory, to be used in place of a temporary
    Values replacement;            // of a composite
    int64_t group = -1;            // the first goal that computes it
    int64_t loop = -1, value = 0;  // its number in the loop that met it last
  };

  Note& note(const Instruction& instruction);
  Note& note(Value x) { return note(x.instruction()); }
  /// `x`, or what stands for it if it comes from a composite that has a kernel or an expansion.
  Value resolved(Value x);
  /// Moves the transposes and reshapes at the end of the value over to the destination.
  Goal peeled(Goal goal);
  Array temporary(const Type& type);
  Array array_of(Value x);
  Array dense_array_of(Value x);
  Array copy_of(Value x);
  void compute(const Goal& goal);
  /// Throws if an earlier step has overwritten it.
  Address read(const Array& array) const;
  Address overwrite(const Array& array);

  // loops.cpp
  bool is_computed_in_loops(Value x);
  std::vector<std::vector<Goal>> grouped(const std::vector<Goal>& goals);
  void collect(Value x, Values& loads, Values& lines, int64_t loop);
  void add_loop(const std::vector<Goal>& goals);

  // steps.cpp
  void add_call(const Instruction& call, const Array& to, int64_t index);
  void add_reduction(const Instruction& reduction, const Array& to);
  void add_gather(const Instruction& gather, const Array& to);
  void add_scatter(const Instruction& scatter, const Array& to);
  void add_concatenation(const Instruction& whole, const Array& to);

  Recipe recipe_;
  std::deque<Note> notes_;            // by the instruction's id
  std::vector<bool> is_overwritten_;  // by place, of the operands
  int64_t most_workspace_ = 1 << 20;
  int64_t loop_count_ = 0;
  std::unordered_map<const Instruction*, std::vector<Array>> call_results_;
};

/// Whether all instructions that `x` needs are of a kind that recipes know. It saves the writer's
/// exception.
bool may_have_recipe(Value x, std::vector<bool>& seen);

}  // namespace lazuli::cpu
