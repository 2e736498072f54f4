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
#include "base/pages.h"
#include "pjrt/client.h"
#include "pjrt/imports.h"

namespace lazuli::pjrt {
namespace {

constexpr size_t page = 4096;
constexpr size_t huge_page = 2 << 20;
constexpr size_t large = 128 << 10;
constexpr size_t very_large = 32 << 20;

/// The blocks are malloc's own, so one that is freed elsewhere does no harm.
class Spares {
 public:
  static Spares& get() {
    static Spares& spares = *new Spares;
    return spares;
  }

  /// Null if none fits. As much is then given up, so that spares hardly raise the peak.
  void* take(size_t size) {
    std::unique_lock lock(mutex_);
    BySize::iterator fit;
    const auto has_fit = [&] {
      fit = by_size_.lower_bound(size);
      return fit != by_size_.end() && fit->first <= size + size / 8;
    };
    // A program reports its end before it frees its temporaries, so the next may ask too early.
    // The wait is short beside the page faults of such a block.
    constexpr size_t bytes_in_a_millisecond = 2 << 20;
    const bool is_expected = size <= last_given_ && last_given_ <= size + size / 8;
    const std::chrono::milliseconds patience(is_expected ? size / bytes_in_a_millisecond : 2);
    if (size >= very_large ? given_.wait_for(lock, patience, has_fit) : has_fit())
      return remove(fit);
    if (is_expected) last_given_ = 0;
    shrink_to(bytes_ - std::min(size, bytes_));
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
    if (size >= very_large) last_given_ = size;
    shrink_to(most_bytes_);
    given_.notify_all();
  }

  void give_up(size_t bytes) {
    const std::lock_guard lock(mutex_);
    shrink_to(bytes_ - std::min(bytes, bytes_));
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
  size_t last_given_ = 0;  // the size of a very large block, unless waiting for one was in vain
  size_t most_bytes_ = usable_memory() / 8;
};

int allocate(void** block, size_t alignment, size_t size) {
  if (size < large || alignment > page) return posix_memalign(block, alignment, size);
  *block = Spares::get().take(size);
  if (*block != nullptr) return 0;
  Pages::get().give_up(size);
  // What the interpreter freed in the first steps would otherwise stay resident beside this block.
  if (size >= very_large) malloc_trim(0);
  int error = posix_memalign(block, page, size);
  if (error != 0) {
    Spares::get().give_up(SIZE_MAX);
    Pages::get().give_up(SIZE_MAX);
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
#if defined(__SANITIZE_ADDRESS__)
  return nullptr;  // so that it sees the ends of each block
#endif
  Pages& pages = Pages::get();
  if (void* const block = pages.take_spare(size)) return block;
  // The few ops between two programs must not cost those their memory.
  if (pages.mapped_bytes() > Pages::few_bytes) Spares::get().give_up(size);
  return pages.take_new(size);
}

void give_block(void* block) {
  if (!in_forked_child()) Pages::get().give(block);
}

void recycle_large_blocks(const std::string& library_path) {
  Spares::get();  // it reads files, which has no place inside `free`
  // Spares that nothing takes would be a leak, so `free` is redirected only if the other is.
  if (!redirect_import(library_path, "posix_memalign", reinterpret_cast<void*>(allocate)) ||
      !redirect_import(library_path, "free", reinterpret_cast<void*>(release)))
    Counter::named("MemoryNotRecycled").add();
}

}  // namespace lazuli::pjrt
