// Environment variables, read as people type them: blanks and case do not matter, and an empty
// value is no value. A value that makes no sense raises an error that names the variable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace lazuli {

std::optional<std::string> text_setting(const char* variable);
bool flag_setting(const char* variable, bool otherwise = false);
/// A whole number that is not negative.
int64_t count_setting(const char* variable, int64_t otherwise);
/// The position of the value among `choices`; the first is the default.
size_t choice_setting(const char* variable, const std::vector<std::string_view>& choices);
/// The level that TF_CPP_VMODULE gives to `module`.
int64_t log_level(std::string_view module);

/// Writes a time-stamped line to stderr.
void log_line(std::string_view module, std::string_view message);

}  // namespace lazuli
