#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "base/hash.h"
#include "compile/embedder.h"
#include "compile/target.h"

namespace lazuli::compile {

enum class Tier : uint8_t { automatic, compiled, interpreted, direct };
enum class DumpFormat : uint8_t { text, dot, hlo, stablehlo };

/// The environment, as it was when the device was first used.
struct Settings {
  Settings();

  Tier tier;
  bool sync_waits;
  bool eager;
  bool as_accelerator;  // deny the CPU plugin all that rests on its memory being the host's
  bool pads_sizes;
  int64_t explain_level;
  std::optional<std::string> explain_file;
  int64_t explain_frames;
  bool locate_in_hlo;
  bool keep_locations;
  bool log_graphs;
  std::optional<std::string> dump_file;
  DumpFormat dump_format;
  int64_t programs_in_memory;
  int64_t disk_cache_bytes;
};

/// The plugin's client, and what it can do. Made at first use, and never destroyed, since the
/// plugin's threads may outlive any point at which we could.
class Backend {
 public:
  static const Backend& get();
  static bool started();
  /// Switches SPMD on, if there are several devices. Nothing may be pending or in flight.
  static void partition();

  /// Our own CPU plugin is loaded only now, so a job that compiles nothing does without it.
  const pjrt::Client& client() const { return loaded().client; }
  PJRT_Device* device(int index) const { return client().devices().at(index); }
  /// Covers all that a compiled program depends on beyond its text and flags.
  const Hash& fingerprint() const { return loaded().fingerprint; }
  bool is_partitioned() const { return target.partitions > 1; }

  Settings settings;
  Target target;  // before the user's preferences
  std::string platform;
  int64_t device_count = 0;
  bool shares_host_memory = false;
  bool owns_threads = false;  // our functions can reach the plugin's pool

 private:
  struct Loaded {
    Loaded(const PluginChoice& plugin, bool wants_functions);

    pjrt::Client client;
    Hash fingerprint;
    bool has_functions;
  };

  Backend(Settings settings, PluginChoice plugin);
  const Loaded& loaded() const;
  void take_all_devices();

  PluginChoice plugin_;
  mutable std::mutex mutex_;
  mutable std::atomic<const Loaded*> loaded_ = nullptr;
};

}  // namespace lazuli::compile
