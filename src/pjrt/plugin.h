// The one door to a plugin's C API. Only this folder includes it.
#pragma once

#include <pjrt_c_api.h>

#include <array>
#include <memory>
#include <string>

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// An argument struct followed by zeros, since newer plugins refuse one smaller than their own.
template <class Args>
struct Padded {
  explicit Padded(const Args& given) : args(given) { args.struct_size = sizeof(Padded); }

  Args args;
  std::array<char, 128> zeros{};
};

class Plugin {
 public:
  /// Loads and initialises the library. It is never unloaded.
  explicit Plugin(const std::string& path);

  template <class Args>
  Args call(PJRT_Error* (*PJRT_Api::*slot)(Args*), const char* name, const Args& args) const {
    Padded<Args> padded(args);
    PJRT_Error* error = function(slot, name)(&padded.args);
    if (error != nullptr) std::rethrow_exception(consume(error));
    return padded.args;
  }

  /// Copies the message and frees the error.
  std::exception_ptr consume(PJRT_Error* error) const;
  const PJRT_Extension_Base* extension(PJRT_Extension_Type type) const;

 private:
  template <class Function>
  Function function(Function PJRT_Api::* slot, const char* name) const {
    const auto* start = reinterpret_cast<const char*>(api_);
    const auto* end = reinterpret_cast<const char*>(&(api_->*slot) + 1);
    if (end > start + api_->struct_size || api_->*slot == nullptr) {
      throw Error(text("The PJRT plugin is too old: it lacks ", name, '.'));
    }
    return api_->*slot;
  }

  const PJRT_Api* api_ = nullptr;
};

#define PJRT_CALL(plugin, function, ...) \
  (plugin).call(&PJRT_Api::function, #function, function##_Args{__VA_ARGS__})

/// Runs a call that frees something. There is nothing to do about a failure, and in a forked child
/// the plugin's threads and locks are gone.
template <class Call>
void release(Call call) noexcept {
  try {
    if (!in_forked_child()) call();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

/// Calls `done`, on any thread, with the event's error or null. Takes over the event.
void on_ready(const Plugin& plugin, PJRT_Event* event,
              std::function<void(std::exception_ptr)> done);
/// The same once all the events are ready, with the first error.
void on_all_ready(const Plugin& plugin, std::span<PJRT_Event* const> events,
                  std::function<void(std::exception_ptr)> done);
/// Blocks, and throws the event's error. Takes over the event, which may be null.
void await(const Plugin& plugin, PJRT_Event* event);

/// 0 if the plugin does not say.
int64_t scratch_bytes_of(const Plugin& plugin, PJRT_Executable* executable);

/// They point into `options`.
std::vector<PJRT_NamedValue> named_values(const Options& options);
/// It points into `stablehlo`.
PJRT_Program mlir_program(std::string_view stablehlo);

}  // namespace lazuli::pjrt
