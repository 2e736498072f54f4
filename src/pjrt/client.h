// A PJRT plugin's client, buffers and executables, owned by RAII. A client has to outlive what it
// made. Every failure is an Error.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"

struct PJRT_Buffer;
struct PJRT_Client;
struct PJRT_Device;
struct PJRT_LoadedExecutable;

namespace lazuli::pjrt {

class Plugin;
struct KeyValues;

using Options =
    std::map<std::string, std::variant<bool, int64_t, double, std::string, std::vector<int64_t>>>;

/// The plugin's RESOURCE_EXHAUSTED.
struct OutOfMemory : Error {
  using Error::Error;
};

/// How a program is spread over devices.
enum class Spread : uint8_t {
  none,        // it runs on any one
  partitions,  // XLA divides it among all
  replicas,    // each device of each process runs it, and they meet in its collectives
};

/// Whether this process was forked from one that had called `watch_forks`.
bool in_forked_child();
void watch_forks();

/// An array on a device.
class Buffer {
 public:
  Buffer(const Plugin& plugin, PJRT_Buffer* raw) : plugin_(plugin), raw_(raw) {}
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  PJRT_Buffer* raw() const { return raw_; }
  /// Waits for the contents, then copies them in row-major order.
  void download(void* destination, size_t bytes) const;
  /// Waits for the contents. The address is the device's.
  void* address() const;

 private:
  const Plugin& plugin_;
  PJRT_Buffer* raw_;
};

using BufferPtr = std::shared_ptr<Buffer>;

class Executable {
 public:
  Executable(const Plugin& plugin, PJRT_LoadedExecutable* raw);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Starts the program. `kept` lists arguments that may not be donated after all. Unless this
  /// throws, `done` is called, on any thread, with the run's error or null. A partitioned program
  /// runs on all devices; the arguments and the results of one follow those of the other.
  std::vector<BufferPtr> launch(std::span<PJRT_Device* const> devices,
                                std::span<PJRT_Buffer* const> arguments,
                                std::span<const int64_t> kept, size_t result_count,
                                std::function<void(std::exception_ptr)> done) const;
  std::string serialize() const;
  /// A serialised HloModuleProtoWithConfig.
  std::string compiled_module() const;
  /// What a run needs beyond its arguments and results; 0 if the plugin does not say.
  int64_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const Plugin& plugin_;
  PJRT_LoadedExecutable* raw_;
  int64_t scratch_bytes_ = 0;
};

/// Row-major data on the host.
struct HostArray {
  void* data = nullptr;
  DType dtype{};
  std::span<const int64_t> sizes;
};

/// In bytes. The limit is 0 if it is not known.
struct MemoryUse {
  int64_t used = 0, peak = 0, limit = 0;
};

class Client {
 public:
  /// With a `store`, which has to outlive it, this waits for the clients of the other processes.
  Client(const std::string& library_path, const Options& options, const KeyValues* store = nullptr);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  const Plugin& plugin() const { return *plugin_; }
  /// Such as "cpu", "cuda" or "tpu".
  const std::string& platform() const { return platform_; }
  const std::string& version() const { return version_; }
  const std::vector<PJRT_Device*>& devices() const { return devices_; }
  /// Null if the plugin keeps no count.
  std::optional<MemoryUse> memory_use(PJRT_Device* device) const;

  /// Copies the array, and is done with it on return.
  BufferPtr upload(PJRT_Device* device, const HostArray& array) const;
  /// Copies the array in the background. `owner` is dropped once that is done.
  BufferPtr start_upload(PJRT_Device* device, const HostArray& array,
                         std::shared_ptr<void> owner) const;
  /// Uses the array's memory if the device can; a program to which the buffer is donated
  /// overwrites it. `owner` is dropped once the memory is no longer needed.
  BufferPtr adopt(PJRT_Device* device, const HostArray& array, std::shared_ptr<void> owner) const;

  /// Whether the device can allocate blocks of all these sizes at once. True if it will not say.
  bool has_room(PJRT_Device* device, std::span<const int64_t> blocks) const;

  /// `flags` are fields of XLA's DebugOptions.
  std::unique_ptr<Executable> compile(std::string_view stablehlo, const Options& flags,
                                      Spread spread) const;
  /// The ids of all processes' devices, in the order of the processes.
  std::vector<int64_t> all_device_ids() const;
  std::unique_ptr<Executable> deserialize(std::string_view bytes) const;

 private:
  std::unique_ptr<const Plugin> plugin_;
  PJRT_Client* raw_ = nullptr;
  std::string platform_, version_;
  std::vector<PJRT_Device*> devices_;
};

}  // namespace lazuli::pjrt
