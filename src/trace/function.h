// A piece of the tape that can be used again. Whoever uses it unrolls it into new nodes: onto the
// tape for torch.compile, into the interpreter, or into a region of a program for loops and export.
#pragma once

#include "trace/node.h"

namespace lazuli::trace {

/// Calls on numbered storages. It holds no data, and no values of run-time numbers.
struct Function {
  struct Step {
    SignaturePtr signature;
    c10::SmallVector<int32_t, 3> inputs;
    c10::SmallVector<int32_t, 2> results;   // of the new tensors; -1 for one that is undefined
    c10::SmallVector<int32_t, 3> finished;  // the local storages that nothing later needs
    c10::SmallVector<int64_t, 3> offsets;
    size_t number_count = 0;
    const std::string* location = nullptr;
  };

  /// A storage's last value, and the sizes of a contiguous tensor that shows all of it.
  struct Output {
    int32_t storage = 0;
    Ints sizes;
  };

  /// Works out the steps' `finished` and the hash, once all else is filled in.
  void seal();
  bool may_fail() const;

  std::vector<LayoutPtr> storages;
  std::vector<int32_t> parameters;  // the others start blank, or as a step's result
  std::vector<Step> steps;
  std::vector<Output> outputs;
  /// For each number of each step in turn, which of the random keys it is, or -1.
  std::vector<int32_t> keys;
  Hash hash;
};

using FunctionPtr = std::shared_ptr<const Function>;

/// The number by which an op can name the function, the same in every process.
int64_t id_of(const Function& function);
/// The function, or an equal one. Its number stays valid for as long as the result is held.
FunctionPtr publish(const FunctionPtr& function);
const Function& published(int64_t id);
/// Whether it is such an op: a loop or a branch.
bool calls_function(const Signature& signature);
std::vector<FunctionPtr> called_by(const Signature& signature);

c10::SmallVector<Slot*, 8> pointers_to(std::vector<Slot>& slots);

/// One use of a function, which makes its nodes one by one, just as recording its calls would.
class Unrolling {
 public:
  /// `shifts`, if given, moves all views of each parameter by so many bytes.
  Unrolling(const Function& function, c10::ArrayRef<Slot*> parameters,
            c10::ArrayRef<Literal> numbers, c10::IntArrayRef shifts = {});

  /// Moves to the next step, if there is one.
  bool advance();
  const Cell* failed_input() const;
  std::unique_ptr<Node> make_node();

  /// For a parameter or an output.
  Slot& slot(int32_t storage);

 private:
  const Function& function_;
  c10::ArrayRef<Literal> numbers_;  // of the steps that are left
  std::vector<Slot> locals_;
  std::vector<Slot*> slots_;
  Ints shifts_;  // by storage
  size_t next_ = 0;
  c10::SmallVector<Slot*, 4> inputs_;
};

}  // namespace lazuli::trace
