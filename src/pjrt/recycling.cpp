#include "pjrt/recycling.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>

#include "base/machine.h"
#include "base/metrics.h"
#include "pjrt/client.h"
#include "pjrt/imports.h"

namespace lazuli::pjrt {
namespace {

constexpr size_t page = 4096;
constexpr size_t huge_page = 2 << 20;
constexpr size_t large = 128 << 10;
constexpr size_t few_bytes = 20 << 20;
constexpr size_t very_large = 32 << 20;

/// The blocks are malloc's own, so one that is freed elsewhere does no harm.
class Spares {
 public:
  static Spares& get() {
    static Spares& spares = *new Spares;
    return spares;
  }

  /// Null if none fits. As much is then given up, so that spares hardly raise the peak. The first
  /// tier keeps a few, or a layer's two sizes would drive each other out in turn.
  void* take(size_t size, bool for_program) {
    std::unique_lock lock(mutex_);
    BySize::iterator fit;
    const auto has_fit = [&] {
      fit = by_size_.lower_bound(size);
      return fit != by_size_.end() && fit->first <= size + size / 8;
    };
    // A program reports its end before it frees its temporaries, so the next may ask too early.
    // The wait is short beside the page faults of such a block.
    if (for_program && size >= very_large
            ? given_.wait_for(lock, std::chrono::milliseconds(2), has_fit)
            : has_fit())
      return remove(fit);
    shrink_to(std::max(bytes_ - std::min(size, bytes_), for_program ? 0 : few_bytes));
    return nullptr;
  }

  /// This stands in for `free`, which has to work when there is no memory left for the lists.
  void give(void* block, size_t size) noexcept {
    const std::lock_guard lock(mutex_);
    try {
      std::list<Block> entry{{block, size}};
      by_size_.emplace(size, entry.begin());
      by_age_.splice(by_age_.end(), entry);
    } catch (const std::bad_alloc&) {
      return std::free(block);
    }
    bytes_ += size;
    shrink_to(most_bytes_);
    given_.notify_all();
  }

  void clear() {
    const std::lock_guard lock(mutex_);
    shrink_to(0);
  }

 private:
  struct Block {
    void* start;
    size_t size;
  };
  using BySize = std::multimap<size_t, std::list<Block>::iterator>;

  void* remove(BySize::iterator entry) {
    void* start = entry->second->start;
    bytes_ -= entry->first;
    by_age_.erase(entry->second);
    by_size_.erase(entry);
    return start;
  }

  void shrink_to(size_t bytes) {
    // Blocks of one size are in the order of their age too.
    while (bytes_ > bytes) std::free(remove(by_size_.lower_bound(by_age_.front().size)));
  }

  std::mutex mutex_;
  std::condition_variable given_;
  std::list<Block> by_age_;
  BySize by_size_;
  size_t bytes_ = 0;
  size_t most_bytes_ = usable_memory() / 8;
};

template <bool ForProgram>
int allocate(void** block, size_t alignment, size_t size) {
  if (size < large || alignment > page) return posix_memalign(block, alignment, size);
  *block = Spares::get().take(size, ForProgram);
  if (*block != nullptr) return 0;
  // What the interpreter freed in the first steps would otherwise stay resident beside this block.
  if (ForProgram && size >= very_large) malloc_trim(0);
  int error = posix_memalign(block, page, size);
  if (error != 0) {
    Spares::get().clear();
    error = posix_memalign(block, page, size);
  }
  if (error == 0 && size >= 2 * huge_page) madvise(*block, size, MADV_HUGEPAGE);
  return error;
}

void release(void* block) {
  const size_t size =
      reinterpret_cast<uintptr_t>(block) % page == 0 ? malloc_usable_size(block) : 0;
  // A thread that is gone in a forked child may have held the lock.
  size >= large && !in_forked_child() ? Spares::get().give(block, size) : std::free(block);
}

}  // namespace

void* take_block(size_t size) {
  void* block = nullptr;
  return allocate<false>(&block, page, size) == 0 ? block : nullptr;
}

void give_block(void* block) { release(block); }

void recycle_large_blocks(const std::string& library_path) {
  Spares::get();  // it reads files, which has no place inside `free`
  // Spares that nothing takes would be a leak, so `free` is redirected only if the other is.
  if (!redirect_import(library_path, "posix_memalign", reinterpret_cast<void*>(allocate<true>)) ||
      !redirect_import(library_path, "free", reinterpret_cast<void*>(release)))
    Counter::named("MemoryNotRecycled").add();
}

}  // namespace lazuli::pjrt
