#include "compile/backend.h"

#include <sched.h>
#include <sys/stat.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <ranges>

#include "base/settings.h"
#include "cpu/kernels/routines.h"
#include "pjrt/description.h"
#include "pjrt/ffi.h"
#include "pjrt/recycling.h"

namespace lazuli::compile {
namespace {

std::atomic<Backend*> instance = nullptr;

void add_processor(Hash& hash) {
  std::ifstream description("/proc/cpuinfo");
  for (std::string line; std::getline(description, line) && !line.empty();) {
    for (const std::string_view field : {"model", "flags", "Features", "CPU "}) {
      if (line.starts_with(field)) hash.add(line);
    }
  }
  cpu_set_t usable{};
  sched_getaffinity(0, sizeof usable, &usable);
  hash.add(CPU_COUNT(&usable));  // XLA splits loops by the number of threads
}

Hash fingerprint_of(const pjrt::Client& client, const PluginChoice& plugin) {
  Hash hash = hash_of(client.platform() + client.version() + plugin.libraries);
  for (PJRT_Device* device : client.devices() | std::views::take(1))
    hash.add(pjrt::device_kind(client, device));  // machines that share a cache may differ in it
  struct stat library{};
  stat(plugin.library_path.c_str(), &library);
  hash.add(library.st_size);
  hash.add(library.st_mtime);
  add_processor(hash);
  for (const char* variable : {"XLA_FLAGS", "LIBTPU_INIT_ARGS", "PJRT_NPROC", "NPROC"}) {
    hash.add(text_setting(variable).value_or(""));
  }
  return hash;
}

/// It is no flag of a single compilation: XLA reads it from the environment, once, while the client
/// is made.
const std::string extra_options = "xla_backend_extra_options";

class ExtraOptions {
 public:
  explicit ExtraOptions(const pjrt::Options& flags) {
    const auto ours = flags.find(extra_options);
    const bool flags_are_a_file = !users_.value_or("--").starts_with('-');
    if (ours == flags.end() || flags_are_a_file) return;
    const std::string& options = std::get<std::string>(ours->second);
    setenv("XLA_FLAGS", text("--", extra_options, '=', options, ' ', users_.value_or("")).c_str(),
           1);
  }
  ~ExtraOptions() { users_ ? setenv("XLA_FLAGS", users_->c_str(), 1) : unsetenv("XLA_FLAGS"); }
  ExtraOptions(const ExtraOptions&) = delete;
  ExtraOptions& operator=(const ExtraOptions&) = delete;

 private:
  std::optional<std::string> users_ = text_setting("XLA_FLAGS");
};

}  // namespace

Settings::Settings()
    : tier(static_cast<Tier>(
          choice_setting("XLA_TIER", {"auto", "compiled", "interpreted", "direct"}))),
      sync_waits(flag_setting("XLA_SYNC_WAIT")),
      eager(flag_setting("XLA_USE_EAGER_DEBUG_MODE")),
      as_accelerator(flag_setting("XLA_CPU_AS_ACCELERATOR")),
      pads_sizes(flag_setting("XLA_PAD_SIZES", true)),
      explain_level(count_setting("PT_XLA_DEBUG_LEVEL", flag_setting("PT_XLA_DEBUG") ? 2 : 0)),
      explain_file(text_setting("PT_XLA_DEBUG_FILE")),
      explain_frames(count_setting("PT_XLA_DEBUG_MAX_FRAME", 8)),
      locate_in_hlo(flag_setting("XLA_HLO_DEBUG")),
      keep_locations(flag_setting("XLA_IR_DEBUG") || flag_setting("XLA_VERIFY") || locate_in_hlo ||
                     explain_level > 0),
      log_graphs(log_level("tensor") >= 3 || log_level("xla_graph_executor") >= 3),
      dump_file(text_setting("XLA_SAVE_TENSORS_FILE")),
      dump_format(static_cast<DumpFormat>(
          choice_setting("XLA_SAVE_TENSORS_FMT", {"text", "dot", "hlo", "stablehlo"}))),
      programs_in_memory(count_setting("XLA_COMPILATION_CACHE_SIZE", 2048)),
      disk_cache_bytes(std::min<int64_t>(count_setting("XLA_PERSISTENT_CACHE_MB", 2048), 1L << 40)
                       << 20) {}

Backend::Loaded::Loaded(const PluginChoice& plugin, bool wants_functions)
    : client(plugin.library_path, plugin.options, plugin.store ? &*plugin.store : nullptr),
      fingerprint(fingerprint_of(client, plugin)),
      has_functions(wants_functions && client.platform() == "cpu" &&
                    pjrt::install_ffi_functions(client)) {
  if (client.platform() == "cpu") pjrt::recycle_large_blocks(plugin.library_path);
}

const Backend::Loaded& Backend::loaded() const {
  if (const Loaded* known = loaded_.load(std::memory_order_acquire)) return *known;
  const std::lock_guard lock(mutex_);
  if (loaded_ == nullptr) {
    const ExtraOptions until_made(plugin_.flags);
    loaded_ = new Loaded(plugin_, !settings.as_accelerator);
  }
  return *loaded_;
}

Backend::Backend(Settings settings, PluginChoice plugin)
    : settings(std::move(settings)), plugin_(std::move(plugin)) {
  if (plugin_.is_own_cpu) {
    platform = "cpu";
    device_count = std::get<int64_t>(plugin_.options.at("cpu_device_count"));
  } else {
    platform = client().platform();
    device_count = std::ssize(client().devices());
  }
  shares_host_memory = platform == "cpu" && !this->settings.as_accelerator;
  owns_threads = shares_host_memory && (plugin_.is_own_cpu || loaded().has_functions);
  target = {.kind = shares_host_memory ? Target::Kind::cpu : Target::Kind::portable,
            .has_cpu_compiler = platform == "cpu",
            .calls_host = owns_threads,
            .calls_kernels = owns_threads && kernels::available(),
            .flags = plugin_.flags};
  if (platform == "cuda") {
    constexpr long ampere = 8;
    const std::string capability =
        pjrt::device_attribute(client(), device(0), "compute_capability");
    target.kind = Target::Kind::cuda;
    target.calls_cudnn_attention = std::strtol(capability.c_str(), nullptr, 10) >= ampere;
  }
  target.flags.erase(extra_options);
  pjrt::watch_forks();
}

void Backend::take_all_devices() {
  if (device_count == 1) return;
  target.partitions = device_count;
  shares_host_memory = target.calls_host = target.calls_kernels = false;
}

bool Backend::started() { return instance != nullptr; }

void Backend::partition() { instance.load()->take_all_devices(); }

const Backend& Backend::get() {
  if (pjrt::in_forked_child()) {
    throw Error(
        "The xla device cannot be used in a process that was forked after its first use. "
        "Start the process with the 'spawn' method, or fork before using the device.");
  }
  if (const Backend* backend = instance.load(std::memory_order_acquire)) return *backend;
  Settings settings;
  PluginChoice plugin = embedder().choose_plugin();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (instance == nullptr) {
    // A typo has to show before the plugin starts, which it can do only once.
    const bool is_spmd = flag_setting("XLA_USE_SPMD");
    kernels::available();
    setenv("TF_CPP_MIN_LOG_LEVEL", "3", 0);  // XLA's errors reach us as values; its log is noise
    auto* backend = new Backend(std::move(settings), std::move(plugin));
    if (is_spmd) backend->take_all_devices();
    instance = backend;
  }
  return *instance;
}

}  // namespace lazuli::compile
