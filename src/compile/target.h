#pragma once

#include "base/hash.h"
#include "passes/passes.h"
#include "pjrt/client.h"

namespace lazuli::compile {

using passes::Precision;

/// All that a program depends on beyond its graph. It needs no device, so any machine can make the
/// program of any target.
struct Target {
  /// Which list of passes it gets.
  enum class Kind : uint8_t { portable, cpu, cuda };

  Kind kind = Kind::portable;
  bool has_cpu_compiler = false;  // which portable programs may meet too
  bool calls_host = false;        // PyTorch's CPU kernels, from inside a program
  bool calls_kernels = false;     // those of cpu/kernels
  bool calls_cudnn_attention = false;
  bool is_single_threaded = false;
  int64_t partitions = 1;  // the devices that each program runs on
  Precision precision = Precision::highest;
  pjrt::Options flags;  // of XLA, as the user and the plugin give them

  /// For programs that are shown or exported, and so may run anywhere.
  Target portable() const { return {.partitions = partitions, .precision = precision}; }
  Hash hash() const;
};

}  // namespace lazuli::compile
