#pragma once

#include "base/lru.h"
#include "compile/compiler.h"

namespace lazuli::compile {

/// Keeps the programs in memory within what the process may have. Each kernel of a program on the
/// CPU takes memory mappings, and XLA ends the process when the system refuses one.
class Footprint {
 public:
  /// Drops the least recently used programs, if one more with this text might not fit.
  void make_room(Lru<Compilation>& programs, std::string_view text);
  /// An estimate of the memory of a program with this text, for it to hold.
  static Charge charge(std::string_view text);

 private:
  void free_mappings(Lru<Compilation>& programs, std::string_view text);

  int64_t spare_mappings_ = 0;  // at the least, so that they need not be counted each time
};

}  // namespace lazuli::compile
