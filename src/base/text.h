// Building strings without streams, which are slow to compile and to run.
#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

namespace lazuli {

inline void append(std::string& out, std::string_view piece) { out += piece; }
inline void append(std::string& out, char piece) { out += piece; }

template <std::integral T>
void append(std::string& out, T number) {
  out += std::to_string(number);
}

/// The items, separated by ", ".
template <class T>
void append(std::string& out, const std::vector<T>& items) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) out += ", ";
    append(out, items[i]);
  }
}

/// The pieces, one after the other.
template <class... Pieces>
std::string text(const Pieces&... pieces) {
  std::string out;
  (append(out, pieces), ...);
  return out;
}

/// Fixed-point notation with `decimals` digits after the point.
std::string fixed_point(double number, int decimals);

}  // namespace lazuli
