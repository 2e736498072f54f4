// How much memory a device's tensors and programs hold, for plugins that keep no count.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace lazuli {

struct Ledger {
  /// It lives as long as the process.
  static Ledger& of(int device);

  std::atomic<int64_t> used = 0;
  std::atomic<int64_t> peak = 0;
};

/// Counts bytes as used for as long as it lives.
class Charge {
 public:
  Charge() = default;
  Charge(Ledger& ledger, int64_t bytes);
  ~Charge() {
    if (ledger_ != nullptr) ledger_->used.fetch_sub(bytes_, std::memory_order_relaxed);
  }
  Charge(const Charge&) = delete;
  Charge& operator=(Charge&& other) noexcept {
    std::swap(ledger_, other.ledger_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }

 private:
  Ledger* ledger_ = nullptr;
  int64_t bytes_ = 0;
};

}  // namespace lazuli
