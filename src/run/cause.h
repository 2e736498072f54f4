#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lazuli::run {

/// Why the graph was cut.
enum class Cause : uint8_t {
  sync,
  read,
  size_read,
  immediate_op,
  step_found,
  too_much_pending,
  eager_mode,
  update_in_doubt,
  exit
};

constexpr std::string_view describe(Cause cause) {
  constexpr std::array<std::string_view, 9> texts{
      "the program called sync(), itself or through a loader or a compile() block",
      "the program read a tensor's value (item(), cpu(), print, an `if` on a tensor)",
      "a bounded size was needed as an integer (len(), int(), print, an op without a rule for it)",
      "an op has to run at once: its result's size depends on values, or it is user-defined",
      "the stream of ops repeats, and one step of it is complete",
      "the pending work reached its limit",
      "eager mode runs each op at once",
      "an optimizer has made a step that may fail on its values, and no sync() ends the steps",
      "the process ends, and ops that may fail on their values have yet to run",
  };
  return texts[static_cast<size_t>(cause)];
}

/// When a thread has its graphs compiled.
enum class Compiles : uint8_t {
  when_earned,
  now,    // each that would ever gain
  never,  // it uses the programs that were made in the mode before, and no others
};

/// Why a graph gets its tier.
enum class Standing : uint8_t {
  compiled,
  small,
  unfamiliar,
  not_yet_earned,
  nothing_to_gain,
  as_told
};
inline constexpr size_t standing_count = 6;

constexpr std::string_view describe(Standing standing) {
  constexpr std::array<std::string_view, standing_count> texts{
      "compiled",
      "too small to compile",
      "new, or with sizes that do not repeat",
      "not yet run often enough to repay compiling",
      "as fast without compiling",
      "kept from the compiler by XLA_TIER or prepare()",
  };
  return texts[static_cast<size_t>(standing)];
}

}  // namespace lazuli::run
