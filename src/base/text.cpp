#include "base/text.h"

#include <array>
#include <charconv>

namespace lazuli {

std::string fixed_point(double number, int decimals) {
  std::array<char, 400> digits{};  // the largest double has 309
  const auto end =
      std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed, decimals);
  return {digits.begin(), end.ptr};
}

}  // namespace lazuli
