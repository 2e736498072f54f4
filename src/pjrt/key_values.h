// How the clients of several processes find each other.
#pragma once

#include <functional>
#include <optional>
#include <string>

struct PJRT_Client_Create_Args;

namespace lazuli::pjrt {

/// Keys and values that all processes see. The plugin calls these on threads of its own.
struct KeyValues {
  /// Null at once, if nobody has put it yet.
  std::function<std::optional<std::string>(const std::string& key)> find;
  std::function<void(const std::string& key, const std::string& value)> put;
};

/// The store has to outlive the client.
void offer(const KeyValues& store, PJRT_Client_Create_Args& arguments);

}  // namespace lazuli::pjrt
