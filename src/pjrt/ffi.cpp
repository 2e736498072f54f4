#include "pjrt/ffi.h"

#include <atomic>
#include "base/metrics.h"
#include "pjrt/plugin.h"

namespace lazuli::pjrt {

// The parts of XLA's FFI (version 0.1) and of PJRT's FFI extension that we use. The plugin's
// package ships neither header.
namespace abi {

struct Header {
  size_t struct_size = 0;
  void* extension = nullptr;
};

struct Version {
  Header header;
  int major = 0, minor = 0;
};

struct Extension {
  static constexpr int metadata_type = 1;
  struct Metadata {
    size_t struct_size;
    Version version;
    uint32_t traits;
  };
  size_t struct_size;
  int type;
  Extension* next;
  Metadata* metadata;
};

struct Array {
  Header header;
  int dtype;
  void* data;
  int64_t rank;
  const int64_t* sizes;
};

struct Arrays {
  Header header;
  int64_t count;
  const int* kinds;
  const Array* const* items;
};

struct Attributes {
  struct Name {
    const char* data;
    size_t size;
  };
  struct Scalar {
    int dtype;
    const int64_t* value;
  };
  struct List {
    int dtype;
    size_t size;
    const int64_t* values;
  };
  Header header;
  int64_t count;
  const int* kinds;
  const Name* const* names;
  const void* const* items;
};

struct ErrorArgs {
  static constexpr int internal = 13;
  Header header;
  const char* message;
  int code;
};

struct DestroyErrorArgs {
  Header header;
  void* error;
};

struct ScheduleArgs {
  Header header;
  void* context;
  void (*task)(void*);
  void* data;
};

struct PoolSizeArgs {
  Header header;
  void* context;
  int64_t* size;
};

struct Api {
  Header header;
  Version version;
  void* internal;
  void* (*create_error)(ErrorArgs*);
  void* error_message;
  void (*destroy_error)(DestroyErrorArgs*);
  void* unused[8];  // handlers, streams, types, contexts, state and device memory
  void* (*schedule)(ScheduleArgs*);
  void* (*pool_size)(PoolSizeArgs*);
};

struct HandlerArgs {
  size_t struct_size;
  const char* name;
  size_t name_size;
  void* handler;
  const char* platform;
  size_t platform_size;
  uint32_t traits;
};

struct PjrtExtension {
  PJRT_Extension_Base base;
  void* register_type;
  void* add_user_data;
  PJRT_Error* (*register_handler)(HandlerArgs*);
};

}  // namespace abi

struct CallFrame {
  size_t struct_size;
  abi::Extension* extension;
  const abi::Api* api;
  void* context;
  int stage;
  abi::Arrays operands, results;
  abi::Attributes attributes;
};

namespace {

std::map<std::string_view, void* (*)(const CallFrame*)>& handlers() {
  static std::map<std::string_view, void* (*)(const CallFrame*)> by_name;
  return by_name;
}

FfiArray array_at(const abi::Arrays& arrays, size_t index) {
  if (index >= static_cast<size_t>(arrays.count)) bug("an FFI call has too few arrays");
  const abi::Array& array = *arrays.items[index];
  return {array.data, {array.sizes, static_cast<size_t>(array.rank)}};
}

const void* attribute_or_null(const abi::Attributes& all, std::string_view name) {
  for (int64_t i = 0; i < all.count; ++i) {
    if (std::string_view(all.names[i]->data, all.names[i]->size) == name) return all.items[i];
  }
  return nullptr;
}

const void* find_attribute(const abi::Attributes& all, std::string_view name) {
  if (const void* found = attribute_or_null(all, name)) return found;
  bug(text("an FFI call lacks the attribute ", name));
}

/// Whether XLA's structs are of the version that we copied, or of one that only adds to them.
bool is_as_copied(const CallFrame& frame) {
  if (frame.struct_size < sizeof frame) return false;
  return frame.api == nullptr ||
         (frame.api->version.major == 0 && frame.api->header.struct_size >= sizeof(abi::Api));
}

/// XLA asks each handler for its metadata as it is registered, with a frame like those of calls.
std::atomic<bool> has_seen_own_layout = false;

bool succeeded(const abi::Api& api, void* error) {
  if (error == nullptr) return true;
  abi::DestroyErrorArgs args{{sizeof(abi::DestroyErrorArgs)}, error};
  api.destroy_error(&args);
  return false;
}

}  // namespace

size_t FfiCall::operand_count() const { return frame_.operands.count; }
size_t FfiCall::result_count() const { return frame_.results.count; }
FfiArray FfiCall::operand(size_t index) const { return array_at(frame_.operands, index); }
FfiArray FfiCall::result(size_t index) const { return array_at(frame_.results, index); }

int64_t FfiCall::attribute(std::string_view name) const {
  return *static_cast<const abi::Attributes::Scalar*>(find_attribute(frame_.attributes, name))
              ->value;
}

std::span<const int64_t> FfiCall::integers(std::string_view name) const {
  const auto* list =
      static_cast<const abi::Attributes::List*>(find_attribute(frame_.attributes, name));
  return {list->values, list->size};
}

int64_t FfiCall::pool_size() const {
  int64_t size = 1;
  abi::PoolSizeArgs args{{sizeof(abi::PoolSizeArgs)}, frame_.context, &size};
  return succeeded(*frame_.api, frame_.api->pool_size(&args)) ? size : 1;
}

bool FfiCall::schedule(void (*task)(void*), void* data) const {
  abi::ScheduleArgs args{{sizeof(abi::ScheduleArgs)}, frame_.context, task, data};
  return succeeded(*frame_.api, frame_.api->schedule(&args));
}

void* dispatch(const CallFrame* frame, FfiFunction function) noexcept {
  if (frame->extension != nullptr && frame->extension->type == abi::Extension::metadata_type) {
    has_seen_own_layout = is_as_copied(*frame);
    frame->extension->metadata->version = {{sizeof(abi::Version)}, 0, 1};
    frame->extension->metadata->traits = 0;
    return nullptr;
  }
  try {
    const FfiCall call(*frame);
    const auto timer = ffi_timer.load();
    const bool is_timed =
        timer != nullptr && attribute_or_null(frame->attributes, "node") != nullptr;
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    function(call);
    if (is_timed)
      timer(call.attribute("node"), std::chrono::duration<double>(Clock::now() - start).count());
    return nullptr;
  } catch (const std::exception& error) {
    abi::ErrorArgs args{{sizeof(abi::ErrorArgs)}, error.what(), abi::ErrorArgs::internal};
    return frame->api->create_error(&args);
  }
}

FfiRegistration::FfiRegistration(std::string_view name, void* (*handler)(const CallFrame*)) {
  handlers()[name] = handler;
}

bool install_ffi_functions(const Client& client) {
  const PJRT_Extension_Base* base = client.plugin().extension(PJRT_Extension_Type_FFI);
  if (base == nullptr || base->struct_size < sizeof(abi::PjrtExtension)) return false;
  constexpr std::string_view platform = "Host";
  for (const auto& [name, handler] : handlers()) {
    abi::HandlerArgs args{sizeof(abi::HandlerArgs),
                          name.data(),
                          name.size(),
                          reinterpret_cast<void*>(handler),
                          platform.data(),
                          platform.size(),
                          0};
    PJRT_Error* error = reinterpret_cast<const abi::PjrtExtension*>(base)->register_handler(&args);
    if (error != nullptr) std::rethrow_exception(client.plugin().consume(error));
  }
  if (!has_seen_own_layout)
    throw Error("The CPU plugin has another FFI than torch_xla was written for.");
  return true;
}

}  // namespace lazuli::pjrt
