// Large blocks for the first tier. malloc would keep each thread's apart, and scatter small lasting
// objects among them, which doubles what a step holds.
#pragma once

#include <map>
#include <mutex>
#include <set>

namespace lazuli {

/// Freed blocks stay mapped, and are joined and split, so that other sizes fault in nothing anew.
class Pages {
 public:
  static constexpr size_t page = 4096;
  /// Spares that are kept even where they do not fit, or a layer's sizes would drive each other
  /// out.
  static constexpr size_t few_bytes = 20 << 20;

  static Pages& get();

  /// Null if no spare is that large.
  void* take_spare(size_t size);
  /// Null if there is no memory. As much is given up of the spares, so they hardly raise the peak.
  void* take_new(size_t size);
  void give(void* block) noexcept;

  void give_up(size_t bytes);
  size_t mapped_bytes();

 private:
  struct Range {
    size_t size = 0;
    bool is_spare = false;
  };
  using Ranges = std::map<std::byte*, Range>;

  void unmap(Ranges::iterator range);
  void claim(Ranges::iterator spare);
  void shrink_to(size_t spare_bytes);

  std::mutex mutex_;
  Ranges ranges_;
  std::set<std::pair<size_t, std::byte*>> spares_;
  size_t spare_bytes_ = 0, mapped_bytes_ = 0;
  size_t most_spare_bytes_ = 0;
};

}  // namespace lazuli
