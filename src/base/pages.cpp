#include "base/pages.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/machine.h"

namespace lazuli {
namespace {

size_t in_whole_pages(size_t size) { return (size + Pages::page - 1) / Pages::page * Pages::page; }

}  // namespace

Pages& Pages::get() {
  static Pages& pages = *[] {
    auto* made = new Pages;  // tensors are still freed during exit
    made->most_spare_bytes_ = usable_memory() / 8;
    return made;
  }();
  return pages;
}

void Pages::claim(Ranges::iterator spare) {
  spares_.erase({spare->second.size, spare->first});
  spare_bytes_ -= spare->second.size;
  spare->second.is_spare = false;
}

void Pages::unmap(Ranges::iterator range) {
  munmap(range->first, range->second.size);
  mapped_bytes_ -= range->second.size;
  ranges_.erase(range);
}

// The smallest are the least use.
void Pages::shrink_to(size_t spare_bytes) {
  while (spare_bytes_ > spare_bytes) {
    const auto range = ranges_.find(spares_.begin()->second);
    claim(range);
    unmap(range);
  }
}

void* Pages::take_spare(size_t size) {
  size = in_whole_pages(size);
  const std::lock_guard lock(mutex_);
  const auto fit = spares_.lower_bound({size, nullptr});
  if (fit == spares_.end()) return nullptr;
  const auto range = ranges_.find(fit->second);
  const size_t rest = fit->first - size;
  if (rest > 0) ranges_.emplace_hint(std::next(range), range->first + size, Range{rest, true});
  auto entry = spares_.extract(fit);  // from here on, nothing can fail
  entry.value() = {rest, range->first + size};
  if (rest > 0) spares_.insert(std::move(entry));
  spare_bytes_ -= size;
  range->second = {size, false};
  return range->first;
}

void Pages::give_up(size_t bytes) {
  const std::lock_guard lock(mutex_);
  shrink_to(std::max(spare_bytes_ - std::min(bytes, spare_bytes_), few_bytes));
}

void* Pages::take_new(size_t size) {
  constexpr size_t huge_page = 2 << 20;
  size = in_whole_pages(size);
  give_up(size);
  void* const block =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const std::lock_guard lock(mutex_);
  if (block == MAP_FAILED) {
    shrink_to(0);
    return nullptr;
  }
  if (size >= huge_page) madvise(block, size, MADV_HUGEPAGE);
  ranges_.emplace(static_cast<std::byte*>(block), Range{size});
  mapped_bytes_ += size;
  return block;
}

void Pages::give(void* block) noexcept {
  const std::lock_guard lock(mutex_);
  auto range = ranges_.find(static_cast<std::byte*>(block));
  const auto join = [&](Ranges::iterator first, Ranges::iterator second, Ranges::iterator spare) {
    if (!spare->second.is_spare || first->first + first->second.size != second->first) return;
    claim(spare);
    first->second.size += second->second.size;
    ranges_.erase(second);
    range = first;
  };
  if (const auto next = std::next(range); next != ranges_.end()) join(range, next, next);
  if (range != ranges_.begin()) join(std::prev(range), range, std::prev(range));
  try {
    spares_.emplace(range->second.size, range->first);
  } catch (const std::bad_alloc&) {
    return unmap(range);
  }
  range->second.is_spare = true;
  spare_bytes_ += range->second.size;
  shrink_to(most_spare_bytes_);
}

size_t Pages::mapped_bytes() {
  const std::lock_guard lock(mutex_);
  return mapped_bytes_;
}

}  // namespace lazuli
