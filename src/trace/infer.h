#pragma once

#include "trace/apply.h"

namespace lazuli::trace {

/// What a signature's first call contributes beyond the signature.
struct FirstCall {
  c10::IntArrayRef offsets;
  c10::ArrayRef<Literal> numbers;
  bool writes_overlap = false;  // with themselves or another operand, which some ops refuse
  bool can_call_host = false;
  /// Is shown what the lowering made of these operands, while its Builder lives.
  void (*on_lowered)(Signature&, const hlo::Values& operands, const Applied&) = nullptr;
};

/// Works out the route and the results of a signature whose arguments are filled in.
///
/// The lowering is asked first. If there is none, or it declines, the CPU kernel is tried on dummy
/// data. If that raises too, the call is faulty or needs real values; either way it runs at once.
void infer(Signature& signature, const FirstCall& call);

}  // namespace lazuli::trace
