// Programs that leave the process as StableHLO text, and come back as such.
#pragma once

#include "compile/codegen.h"
#include "run/capture.h"

namespace lazuli::run {

/// A program that needs nothing of ours to run. Its parameters are the function's and then, if it
/// draws random numbers, an s64 vector of keys. Its results are the function's and then, if it has
/// checks, their report. Its numbers are constants.
compile::Source generate_standalone(const Captured& captured);

/// Such a program, which runs between two graphs rather than inside one.
class StandaloneProgram {
 public:
  explicit StandaloneProgram(std::string text) : text_(std::move(text)), key_(hash_of(text_)) {}

  /// Runs what is pending, then the program, and waits for it. `results` have to be the program's.
  std::vector<trace::CellPtr> run(int device, const std::vector<trace::Slot*>& arguments,
                                  const std::vector<trace::LayoutPtr>& results) const;

 private:
  std::string text_;
  Hash key_;
};

}  // namespace lazuli::run
