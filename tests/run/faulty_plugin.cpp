// The CPU plugin, with the faults of an accelerator at the test's command.
#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

// NOLINTBEGIN: names and types are those of the C API
struct Faults {
  int64_t largest_block = INT64_MAX;  // that it can allocate
  int64_t failing_launches = 0;       // each of which first takes what is donated to it
  int64_t failing_compilations = 0;
};

extern "C" {
Faults faults;
char heard[64];  // from the other process, as the client was made
}

namespace {

const PJRT_Api* real;
PJRT_Api api;

struct Injected {
  PJRT_Error_Code code;
  std::string message;
} injected;

PJRT_Error* own_error() { return reinterpret_cast<PJRT_Error*>(&injected); }

PJRT_Error* fail(PJRT_Error_Code code, const char* message, size_t size) {
  injected = {code, {message, size}};
  return own_error();
}

PJRT_Error* fail(PJRT_Error_Code code, std::string_view message) {
  return fail(code, message.data(), message.size());
}

/// Does with the store what the CUDA plugin does, and hides the options that the CPU's refuses.
PJRT_Error* create_client(PJRT_Client_Create_Args* args) {
  int64_t node = -1;
  for (const PJRT_NamedValue& option : std::span(args->create_options, args->num_options)) {
    if (std::string_view(option.name, option.name_size) == "node_id") node = option.int64_value;
  }
  if (node >= 0) {
    PJRT_CallbackError on_error = fail;
    const std::string own = std::to_string(node), other = std::to_string(1 - node);
    const std::string value = "from " + own;
    PJRT_KeyValueTryGetCallback_Args missing{0,          nullptr,   own.data(),
                                             own.size(), &on_error, args->kv_try_get_user_arg};
    if (args->kv_try_get_callback(&missing) == nullptr ||
        injected.code != PJRT_Error_Code_NOT_FOUND)
      return fail(PJRT_Error_Code_INTERNAL, "a key was there before it was put");
    PJRT_KeyValuePutCallback_Args put{0,
                                      nullptr,
                                      own.data(),
                                      own.size(),
                                      value.data(),
                                      value.size(),
                                      &on_error,
                                      args->kv_put_user_arg};
    if (PJRT_Error* error = args->kv_put_callback(&put)) return error;
    PJRT_KeyValueGetCallback_Args get{0,
                                      nullptr,
                                      other.data(),
                                      other.size(),
                                      std::atoi(std::getenv("PATIENCE_MS")),
                                      &on_error,
                                      args->kv_get_user_arg};
    if (PJRT_Error* error = args->kv_get_callback(&get)) return error;
    std::string_view(get.value, get.value_size).copy(heard, sizeof heard - 1);
    get.value_deleter_callback(get.value);
    args->num_options = 0;
  }
  return real->PJRT_Client_Create(args);
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  void* library = dlopen(std::getenv("REAL_PLUGIN"), RTLD_NOW);
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  api = *real;
  api.PJRT_Client_Create = create_client;
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) {
    if (args->error != own_error()) real->PJRT_Error_Destroy(args);
  };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    if (args->error != own_error()) return real->PJRT_Error_Message(args);
    args->message = injected.message.data();
    args->message_size = injected.message.size();
  };
  api.PJRT_Error_GetCode = [](PJRT_Error_GetCode_Args* args) -> PJRT_Error* {
    if (args->error != own_error()) return real->PJRT_Error_GetCode(args);
    args->code = injected.code;
    return nullptr;
  };
  api.PJRT_Client_CreateUninitializedBuffer = [](PJRT_Client_CreateUninitializedBuffer_Args* args) {
    return args->shape_dims[0] > faults.largest_block
               ? fail(PJRT_Error_Code_RESOURCE_EXHAUSTED, "no such block")
               : real->PJRT_Client_CreateUninitializedBuffer(args);
  };
  api.PJRT_Client_Compile = [](PJRT_Client_Compile_Args* args) {
    if (faults.failing_compilations == 0) return real->PJRT_Client_Compile(args);
    --faults.failing_compilations;
    return fail(PJRT_Error_Code_INTERNAL, "the compiler broke");
  };
  api.PJRT_LoadedExecutable_Execute = [](PJRT_LoadedExecutable_Execute_Args* args) {
    PJRT_Error* error = real->PJRT_LoadedExecutable_Execute(args);
    if (error != nullptr || faults.failing_launches == 0) return error;
    --faults.failing_launches;
    return fail(PJRT_Error_Code_RESOURCE_EXHAUSTED, "no room for the kernels");
  };
  return &api;
}
// NOLINTEND
