// Functions of ours that a program on the CPU plugin calls through XLA's FFI.
#pragma once

#include <span>
#include <string_view>

#include <atomic>
#include "pjrt/client.h"

namespace lazuli::pjrt {

struct CallFrame;

/// Row-major, in the host's memory.
struct FfiArray {
  void* data = nullptr;
  std::span<const int64_t> sizes;
};

/// One call, valid until the function returns.
class FfiCall {
 public:
  explicit FfiCall(const CallFrame& frame) : frame_(frame) {}

  size_t operand_count() const;
  size_t result_count() const;
  FfiArray operand(size_t index) const;
  FfiArray result(size_t index) const;
  int64_t attribute(std::string_view name) const;
  std::span<const int64_t> integers(std::string_view name) const;

  /// XLA's pool for work within one instruction. The call may be running on it.
  int64_t pool_size() const;
  /// False if the pool will not run the task.
  bool schedule(void (*task)(void*), void* data) const;

 private:
  const CallFrame& frame_;
};

/// May run on any thread. An exception fails the whole launch.
using FfiFunction = void (*)(const FfiCall&);

/// While it is set, it gets the seconds of each call that has the attribute `node`, and that.
inline std::atomic<void (*)(int64_t node, double seconds)> ffi_timer = nullptr;

void* dispatch(const CallFrame* frame, FfiFunction function) noexcept;

struct FfiRegistration {
  FfiRegistration(std::string_view name, void* (*handler)(const CallFrame*));
};

/// A global of this type offers `Function` to programs under `name`.
template <FfiFunction Function>
struct FfiTarget : FfiRegistration {
  explicit FfiTarget(std::string_view name)
      : FfiRegistration(name, [](const CallFrame* frame) { return dispatch(frame, Function); }) {}
};

/// False if the plugin cannot call back. Throws if its structs are not laid out as ours.
bool install_ffi_functions(const Client& client);

}  // namespace lazuli::pjrt
