#include "pjrt/key_values.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "pjrt/plugin.h"

namespace lazuli::pjrt {
namespace {

template <class Args>
PJRT_Error* error_for(const Args& args, PJRT_Error_Code code, std::string_view message) {
  return (*args.callback_error)(code, message.data(), message.size());
}

template <class Args, class Work>
PJRT_Error* serve(Args* args, Work work) noexcept {
  try {
    return work(*static_cast<const KeyValues*>(args->user_arg),
                std::string(args->key, args->key_size));
  } catch (const std::exception& error) {
    return error_for(*args, PJRT_Error_Code_UNAVAILABLE, error.what());
  }
}

template <class Args>
PJRT_Error* hand_over(Args& args, const std::string& value) {
  args.value = new char[value.size() + 1]();
  args.value_size = value.copy(args.value, value.size());
  args.value_deleter_callback = [](char* copy) { delete[] copy; };  // NOLINT(*-non-const-parameter)
  return nullptr;
}

// It polls, since a store that blocks would keep the plugin's other threads from putting.
PJRT_Error* get(PJRT_KeyValueGetCallback_Args* args) {
  return serve(args, [&](const KeyValues& store, const std::string& key) {
    using std::chrono::milliseconds;
    const auto deadline = std::chrono::steady_clock::now() + milliseconds(args->timeout_in_ms);
    for (milliseconds pause(1);; pause = std::min(2 * pause, milliseconds(100))) {
      if (const std::optional<std::string> value = store.find(key)) return hand_over(*args, *value);
      if (args->timeout_in_ms >= 0 && std::chrono::steady_clock::now() >= deadline) break;
      std::this_thread::sleep_for(pause);
    }
    return error_for(*args, PJRT_Error_Code_DEADLINE_EXCEEDED,
                     text("Another process has not provided ", key,
                          " in time. All processes have to start using the device."));
  });
}

PJRT_Error* try_get(PJRT_KeyValueTryGetCallback_Args* args) {
  return serve(args, [&](const KeyValues& store, const std::string& key) {
    const std::optional<std::string> value = store.find(key);
    return value ? hand_over(*args, *value) : error_for(*args, PJRT_Error_Code_NOT_FOUND, key);
  });
}

PJRT_Error* put(PJRT_KeyValuePutCallback_Args* args) {
  return serve(args, [&](const KeyValues& store, const std::string& key) -> PJRT_Error* {
    store.put(key, {args->value, args->value_size});
    return nullptr;
  });
}

}  // namespace

void offer(const KeyValues& store, PJRT_Client_Create_Args& arguments) {
  arguments.kv_get_callback = get;
  arguments.kv_try_get_callback = try_get;
  arguments.kv_put_callback = put;
  arguments.kv_get_user_arg = arguments.kv_try_get_user_arg = arguments.kv_put_user_arg =
      const_cast<KeyValues*>(&store);
}

}  // namespace lazuli::pjrt
