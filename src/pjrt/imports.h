#pragma once

#include <string>
#include <string_view>

namespace lazuli::pjrt {

/// Makes a loaded library call `replacement` for a function that it imports. Does nothing if
/// its table of imports is read-only.
void redirect_import(const std::string& library_path, std::string_view name, void* replacement);

}  // namespace lazuli::pjrt
