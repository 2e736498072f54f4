// What the runtime needs from the Python interpreter that it runs in. The bindings fill it in.
// Each of these takes the GIL, so none may be called while a device's lock is held.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <vector>

#include "pjrt/client.h"
#include "pjrt/key_values.h"

namespace lazuli::compile {

struct PluginChoice {
  std::string library_path;
  pjrt::Options options;                 // of the client
  pjrt::Options flags;                   // of each compilation
  bool is_own_cpu = false;               // then we know what it can do without loading it
  std::string libraries;                 // their versions, where compiled programs depend on them
  std::optional<pjrt::KeyValues> store;  // if the client is to meet those of other processes
};

struct Embedder {
  std::function<PluginChoice()> choose_plugin;
  /// Throws if the user has pressed Ctrl-C.
  std::function<void()> check_interrupt;
  /// The calling thread's frames as "function@file:line", innermost first.
  std::function<std::vector<std::string>()> frames;
  /// The innermost of those that is the user's own code; the string lives for ever.
  std::function<const std::string*()> user_location;
};

inline Embedder& embedder() {
  static Embedder& functions = *new Embedder;
  return functions;
}

/// Waits, and stays open to Ctrl-C. `tick` is called now and then.
template <class Future>
void wait_for(const Future& future, const std::function<void()>& tick = {}) {
  while (future.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    embedder().check_interrupt();
    if (tick) tick();
  }
}

}  // namespace lazuli::compile
