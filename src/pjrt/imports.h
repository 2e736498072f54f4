#pragma once

#include <string>
#include <string_view>

namespace lazuli::pjrt {

/// Makes a loaded library call `replacement` for a function that it imports. False if it imports
/// no such function, or its table of imports is read-only.
bool redirect_import(const std::string& library_path, std::string_view name, void* replacement);

}  // namespace lazuli::pjrt
