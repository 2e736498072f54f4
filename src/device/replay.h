// Calling a captured function: it goes onto the tape folded, and without passing the dispatcher.
#pragma once

#include "run/capture.h"

namespace lazuli::device {

using Tensors = std::vector<at::Tensor>;

/// Equal for lists of arguments that one Replay serves: their types, sizes, strides and aliasing,
/// and where they start in their storages if `with_offsets`.
Hash form_of(const Tensors& arguments, bool with_offsets);

class Replay {
 public:
  /// Finishes the capture.
  Replay(run::Capture& capture, const Tensors& arguments, const Tensors& outputs);

  /// The arguments have the form of the first ones. The first call uses the random keys that the
  /// capture drew, and the others draw new ones, so the numbers are those of plain tracing.
  Tensors operator()(const Tensors& arguments);

 private:
  struct Output {
    int32_t storage = 0;
    int32_t parameter = -1;    // if it shows a storage that is not new
    int32_t is_argument = -1;  // the very tensor
    int32_t first = 0;         // of the outputs that show this storage
    c10::ScalarType dtype{};
    lower::View view;
    int64_t offset = 0;
  };

  std::vector<Literal> next_numbers();

  run::Captured captured_;
  trace::Function folded_;
  std::vector<size_t> arguments_;  // for each parameter that is one, the first that shows it
  hlo::Ints starts_;               // of those, in bytes
  std::vector<Output> outputs_;
  std::atomic<bool> has_used_keys_ = false;
};

}  // namespace lazuli::device
