// From StableHLO to programs: the caches, and the threads that compile.
#pragma once

#include <future>

#include "compile/codegen.h"

namespace lazuli::compile {

struct Program {
  Interface interface;
  std::unique_ptr<pjrt::Executable> executable;
  Charge charge;  // for the memory that it takes itself
  mutable std::atomic<bool> has_succeeded = false;
};

/// A program that may still be compiling. It holds the compiler's error if there was one.
using Compilation = std::shared_future<std::shared_ptr<const Program>>;

/// Not valid if the program is not in memory.
Compilation find_program(const Hash& key, const Target& target);
/// Loads or compiles it on a thread of its own, which goes on if the caller stops waiting.
/// Those that are started `ahead` of their use take turns, so that they leave the program its
/// cores.
Compilation start_compilation(const Hash& key, const Target& target, Source source,
                              bool ahead = false);
/// Whether one of those is at work.
bool is_compiling_ahead();
/// Stays open to Ctrl-C, and shows that it is alive if it takes long.
void wait_for_compilation(const Compilation& compilation, size_t node_count);

size_t programs_in_memory();

}  // namespace lazuli::compile
