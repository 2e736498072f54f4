#include "base/ledger.h"

#include <map>
#include <mutex>

namespace lazuli {

Ledger& Ledger::of(int device) {
  static std::mutex mutex;
  static auto& ledgers = *new std::map<int, Ledger>;  // tensors may be freed during exit
  const std::lock_guard lock(mutex);
  return ledgers[device];
}

Charge::Charge(Ledger& ledger, int64_t bytes) : ledger_(&ledger), bytes_(bytes) {
  const int64_t used = ledger.used.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  int64_t peak = ledger.peak.load(std::memory_order_relaxed);
  while (peak < used && !ledger.peak.compare_exchange_weak(peak, used)) {
  }
}

}  // namespace lazuli
