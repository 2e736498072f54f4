#include "compile/footprint.h"

#include <algorithm>

#include "base/machine.h"

namespace lazuli::compile {
namespace {

constexpr int64_t mappings_of_a_kernel = 3;  // code, constants and data
constexpr size_t few_programs = 16;

constinit Ledger ledger;  // of the programs themselves

}  // namespace

Charge Footprint::charge(std::string_view text) {
  constexpr int64_t least_bytes = 128 << 10, bytes_for_a_character = 16;
  return {ledger, least_bytes + bytes_for_a_character * std::ssize(text)};
}

void Footprint::make_room(Lru<Compilation>& programs, std::string_view text) {
  while (programs.size() > few_programs && ledger.used > usable_memory() / 8)
    programs.erase_oldest();
  free_mappings(programs, text);
}

void Footprint::free_mappings(Lru<Compilation>& programs, std::string_view text) {
  static const int64_t most = most_mappings();
  // Each line makes a kernel at worst, and long programs fuse most of theirs.
  const int64_t needed =
      std::min(mappings_of_a_kernel * std::ranges::count(text, '\n') + 64, most / 4);
  spare_mappings_ -= needed;
  if (spare_mappings_ >= 0) return;
  // The rest of the process needs mappings too, but a loop's few programs go only as a last resort.
  const auto allowed = [&] { return programs.size() > few_programs ? most / 4 * 3 : most; };
  int64_t expected = mapping_count() + needed;
  while (expected > allowed() && programs.size() > 0) {
    for (size_t count = programs.size() / 8 + 1; count > 0; --count) programs.erase_oldest();
    expected = mapping_count() + needed;
  }
  // Others take mappings meanwhile, so they are counted as often as the cost of that allows.
  spare_mappings_ = std::min(most / 4 * 3 - expected, expected / 4);
}

}  // namespace lazuli::compile
