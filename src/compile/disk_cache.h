// Compiled programs on disk. An entry holds machine code, so only one that is whole and belongs to
// the user is ever loaded. No failure here is an error: it costs a compilation.
#pragma once

#include <optional>
#include <string>

#include "base/hash.h"

namespace lazuli::compile {

/// Replaces the folder that the environment names.
void use_cache_folder(std::string folder, bool read_only);
/// Null if there is no cache.
std::optional<std::string> cache_folder();

std::optional<std::string> load_entry(const Hash& key);
/// Then removes the least recently used entries, until the folder holds at most `capacity` bytes.
void store_entry(const Hash& key, std::string_view contents, int64_t capacity);

}  // namespace lazuli::compile
