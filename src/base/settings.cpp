#include "base/settings.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "base/error.h"

namespace lazuli {
namespace {

std::string_view trimmed(std::string_view value) {
  constexpr std::string_view blanks = " \t\r\n";
  value.remove_prefix(std::min(value.find_first_not_of(blanks), value.size()));
  return value.substr(0, value.find_last_not_of(blanks) + 1);
}

std::optional<std::string> word_setting(const char* variable) {
  std::optional<std::string> word = text_setting(variable);
  if (word) {
    for (char& letter : *word) letter = static_cast<char>(std::tolower(letter & 0xff));
  }
  return word;
}

std::optional<int64_t> as_count(std::string_view digits) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc() || end != digits.end() || count < 0) return std::nullopt;
  return count;
}

[[noreturn]] void refuse(const char* variable, std::string_view value, std::string_view expected) {
  // No right value needs other bytes, and Python could not show those that are no UTF-8.
  std::string shown(value);
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte > '~'; }, '?');
  throw Error(text(variable, " is set to '", shown, "', but has to be ", expected, '.'));
}

}  // namespace

std::optional<std::string> text_setting(const char* variable) {
  const char* raw = std::getenv(variable);
  const std::string_view value = trimmed(raw == nullptr ? "" : raw);
  return value.empty() ? std::nullopt : std::optional<std::string>(value);
}

bool flag_setting(const char* variable, bool otherwise) {
  const std::optional<std::string> word = word_setting(variable);
  if (!word) return otherwise;
  if (const std::optional<int64_t> count = as_count(*word)) return *count != 0;
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  refuse(variable, *word, "1 or 0 (true, false, yes, no, on and off do too)");
}

int64_t count_setting(const char* variable, int64_t otherwise) {
  const std::optional<std::string> digits = text_setting(variable);
  if (!digits) return otherwise;
  if (const std::optional<int64_t> count = as_count(*digits)) return *count;
  refuse(variable, *digits, "a whole number that is not negative");
}

size_t choice_setting(const char* variable, const std::vector<std::string_view>& choices) {
  const std::optional<std::string> word = word_setting(variable);
  if (!word) return 0;
  const auto found = std::ranges::find(choices, *word);
  if (found == choices.end()) refuse(variable, *word, text("one of ", choices));
  return found - choices.begin();
}

int64_t log_level(std::string_view module) {
  std::string list = text(',', word_setting("TF_CPP_VMODULE").value_or(""), ',');
  std::erase(list, ' ');
  const size_t entry = list.find(text(',', module, '='));
  if (entry == std::string::npos) return 0;
  const size_t level = entry + module.size() + 2;
  return as_count(list.substr(level, list.find(',', level) - level)).value_or(0);
}

void log_line(std::string_view module, std::string_view message) {
  using namespace std::chrono;  // NOLINT(google-build-using-namespace)
  const auto now = system_clock::now();
  const std::time_t seconds = system_clock::to_time_t(now);
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 32> stamp{};
  const std::string_view date(stamp.data(),
                              std::strftime(stamp.data(), stamp.size(), "%F %T", &local));
  const auto micros = duration_cast<microseconds>(now.time_since_epoch()).count() % 1'000'000;
  const std::string line =
      text(date, '.', text(1'000'000 + micros).substr(1), ": I ", module, "] ", message, '\n');
  std::fputs(line.c_str(), stderr);
}

}  // namespace lazuli
