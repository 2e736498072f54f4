#pragma once

#include <string>

namespace lazuli::pjrt {

/// Lets the loaded CPU plugin reuse its large blocks of memory. It asks malloc for a program's
/// temporaries at each launch, and malloc hands such blocks back to the system, so each step would
/// fault them in again. PJRT takes no allocator, and malloc's own settings would reach the whole
/// process, so this redirects two of that one library's imports. Where it cannot, programs
/// are only slower, and the counter MemoryNotRecycled says so.
void recycle_large_blocks(const std::string& library_path);

/// For the first tier. Each tier gives up its spares as the other needs more. Null if there is no
/// memory.
void* take_block(size_t size);
void give_block(void* block);

}  // namespace lazuli::pjrt
