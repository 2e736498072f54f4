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

}  // namespace lazuli::run
