#include "pjrt/plugin.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <mutex>
#include <tuple>

namespace lazuli::pjrt {
namespace {

std::atomic<bool> forked = false;

auto owned(const Plugin& plugin, PJRT_Event* event) {
  const auto destroy = [&plugin](PJRT_Event* raw) {
    release([&] { PJRT_CALL(plugin, PJRT_Event_Destroy, .event = raw); });
  };
  return std::unique_ptr<PJRT_Event, decltype(destroy)>(event, destroy);
}

}  // namespace

bool in_forked_child() { return forked.load(std::memory_order_relaxed); }

void watch_forks() {
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
}

Plugin::Plugin(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(text("Cannot load the PJRT plugin ", path, ": ", dlerror()));
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"));
  if (get_api == nullptr) throw Error(text(path, " is no PJRT plugin: it lacks GetPjrtApi."));
  api_ = get_api();
  if (api_ == nullptr || api_->pjrt_api_version.major_version != PJRT_API_MAJOR) {
    throw Error(text("The PJRT plugin ", path, " does not speak version ", PJRT_API_MAJOR, ".x."));
  }
  PJRT_CALL(*this, PJRT_Plugin_Initialize);
}

std::exception_ptr Plugin::consume(PJRT_Error* error) const {
  Padded<PJRT_Error_Message_Args> message({.error = error});
  api_->PJRT_Error_Message(&message.args);
  const std::string copy(message.args.message, message.args.message_size);
  Padded<PJRT_Error_GetCode_Args> code({.error = error});
  api_->PJRT_Error_GetCode(&code.args);
  Padded<PJRT_Error_Destroy_Args> destroy({.error = error});
  api_->PJRT_Error_Destroy(&destroy.args);
  if (code.args.code == PJRT_Error_Code_RESOURCE_EXHAUSTED)
    return std::make_exception_ptr(OutOfMemory("XLA: " + copy));
  return std::make_exception_ptr(Error("XLA: " + copy));
}

const PJRT_Extension_Base* Plugin::extension(PJRT_Extension_Type type) const {
  const PJRT_Extension_Base* found = api_->extension_start;
  while (found != nullptr && found->type != type) found = found->next;
  return found;
}

void on_ready(const Plugin& plugin, PJRT_Event* event,
              std::function<void(std::exception_ptr)> done) {
  struct Waiter {
    const Plugin& plugin;
    std::function<void(std::exception_ptr)> done;
    // Shows ThreadSanitizer the hand-over that it cannot see inside the plugin.
    std::atomic_flag is_handed_over;
  };
  const auto callback = [](PJRT_Error* error, void* raw) noexcept {
    const std::unique_ptr<Waiter> waiter(static_cast<Waiter*>(raw));
    std::ignore = waiter->is_handed_over.test(std::memory_order_acquire);
    waiter->done(error == nullptr ? nullptr : waiter->plugin.consume(error));
  };
  const auto until_registered = owned(plugin, event);
  auto waiter = std::make_unique<Waiter>(plugin, std::move(done));
  waiter->is_handed_over.test_and_set(std::memory_order_release);
  PJRT_CALL(plugin, PJRT_Event_OnReady, .event = event, .callback = callback,
            .user_arg = waiter.get());
  std::ignore = waiter.release();  // the callback's now
}

void on_all_ready(const Plugin& plugin, std::span<PJRT_Event* const> events,
                  std::function<void(std::exception_ptr)> done) {
  if (events.size() == 1) return on_ready(plugin, events[0], std::move(done));
  struct Tally {
    std::function<void(std::exception_ptr)> done;
    size_t remaining;
    std::exception_ptr first_error;
    std::mutex mutex;
  };
  const auto tally = std::make_shared<Tally>(std::move(done), events.size());
  for (PJRT_Event* event : events) {
    on_ready(plugin, event, [tally](const std::exception_ptr& error) {
      const std::lock_guard lock(tally->mutex);
      if (!tally->first_error) tally->first_error = error;
      if (--tally->remaining == 0) tally->done(tally->first_error);
    });
  }
}

int64_t scratch_bytes_of(const Plugin& plugin, PJRT_Executable* executable) {
  try {
    return PJRT_CALL(plugin, PJRT_Executable_GetCompiledMemoryStats, .executable = executable)
        .temp_size_in_bytes;
  } catch (const Error&) {
    return 0;
  }
}

std::vector<PJRT_NamedValue> named_values(const Options& options) {
  std::vector<PJRT_NamedValue> values;
  for (const auto& [name, value] : options) {
    PJRT_NamedValue& named = values.emplace_back(PJRT_NamedValue{
        .struct_size = PJRT_NamedValue_STRUCT_SIZE, .name = name.data(), .name_size = name.size()});
    named.value_size = 1;
    if (const auto* word = std::get_if<std::string>(&value)) {
      named.type = PJRT_NamedValue_kString;
      named.string_value = word->data();
      named.value_size = word->size();
    } else if (const auto* truth = std::get_if<bool>(&value)) {
      named.type = PJRT_NamedValue_kBool;
      named.bool_value = *truth;
    } else if (const auto* integer = std::get_if<int64_t>(&value)) {
      named.type = PJRT_NamedValue_kInt64;
      named.int64_value = *integer;
    } else if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      named.type = PJRT_NamedValue_kInt64List;
      named.int64_array_value = list->data();
      named.value_size = list->size();
    } else {
      named.type = PJRT_NamedValue_kFloat;
      named.float_value = static_cast<float>(std::get<double>(value));
    }
  }
  return values;
}

PJRT_Program mlir_program(std::string_view stablehlo) {
  constexpr std::string_view format = "mlir";
  return {.struct_size = PJRT_Program_STRUCT_SIZE,
          .code = const_cast<char*>(stablehlo.data()),
          .code_size = stablehlo.size(),
          .format = format.data(),
          .format_size = format.size()};
}

void await(const Plugin& plugin, PJRT_Event* event) {
  if (event == nullptr) return;
  const auto until_ready = owned(plugin, event);
  PJRT_CALL(plugin, PJRT_Event_Await, .event = event);
}

}  // namespace lazuli::pjrt
