#pragma once

#include <optional>

#include "base/hash.h"
#include "pjrt/client.h"

namespace lazuli::run {

struct PluginChoice;

enum class Tier : uint8_t { automatic, compiled, interpreted };
enum class DumpFormat : uint8_t { text, dot, hlo, stablehlo };

/// The environment, as it was when the device was first used.
struct Settings {
  Settings();

  Tier tier;
  bool sync_waits;
  bool eager;
  bool as_accelerator;  // deny the CPU plugin all that rests on its memory being the host's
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

  Settings settings;
  pjrt::Client client;
  pjrt::Options plugin_flags;
  bool is_partitioned = false;  // each program runs on all devices
  bool shares_host_memory;
  bool has_ffi_functions;
  bool can_call_host;
  bool can_call_kernels;
  /// Covers all that a compiled program depends on beyond its text and flags.
  Hash fingerprint;

 private:
  Backend(Settings settings, const PluginChoice& plugin);
};

}  // namespace lazuli::run
