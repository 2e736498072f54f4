#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <unordered_map>

namespace lazuli {

/// Finds shared objects by number, for as long as something else holds them too. Objects with the
/// same number are taken to be equal.
template <class Pointer>
class Directory {
 public:
  void add(int64_t number, const Pointer& object) {
    const std::lock_guard lock(mutex_);
    const auto [first, end] = entries_.equal_range(number);
    if (std::any_of(first, end, [&](const auto& entry) { return entry.second == object; })) return;
    if (entries_.size() >= next_sweep_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.use_count() == 1; });
      next_sweep_ = std::max(2 * entries_.size(), fewest_to_sweep);
    }
    entries_.emplace(number, object);
  }

  /// Null if there is none.
  Pointer find(int64_t number) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(number);
    return found == entries_.end() ? Pointer() : found->second;
  }

 private:
  static constexpr size_t fewest_to_sweep = 64;

  std::mutex mutex_;
  std::unordered_multimap<int64_t, Pointer> entries_;
  size_t next_sweep_ = fewest_to_sweep;
};

}  // namespace lazuli
