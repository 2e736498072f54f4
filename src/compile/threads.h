// On the CPU plugin, programs use as many threads as PyTorch would.
#pragma once

namespace lazuli::compile {

/// Applies the calling thread's count to the programs that are launched from now on.
void obey_thread_count();

/// Whether that count is 1. A program for it does not split its loops, to hand them to the pool.
bool is_single_threaded();

}  // namespace lazuli::compile
