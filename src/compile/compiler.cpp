#include "compile/compiler.h"

#include <unistd.h>

#include <c10/util/ScopeExit.h>
#include <cstdio>

#include "base/lru.h"
#include "base/metrics.h"
#include "compile/backend.h"
#include "compile/disk_cache.h"
#include "compile/embedder.h"
#include "compile/flags.h"
#include "compile/footprint.h"
#include "compile/partitioner.h"
#include "pjrt/compile_options.h"
#include "pjrt/exit.h"

namespace lazuli::compile {
namespace {

struct Shelf {
  std::mutex mutex;
  std::optional<Lru<Compilation>> programs;
  Footprint footprint;
  std::mutex turn;
  std::atomic<int> ahead = 0;
};

Hash with_target(Hash key, const Target& target) {
  key.add(target.hash());
  return key;
}

Shelf& shelf() {
  static Shelf& shared = *new Shelf;
  return shared;
}

std::unique_ptr<pjrt::Executable> load_or_compile(const std::string& text,
                                                  const pjrt::Options& flags, pjrt::Spread spread) {
  const Backend& backend = Backend::get();
  const int64_t capacity = backend.settings.disk_cache_bytes;
  Hash key = backend.fingerprint();
  key.add(pjrt::compile_options(flags, spread, backend.client().all_device_ids()));
  key.add(text);
  if (const auto entry = capacity > 0 ? load_entry(key) : std::nullopt) {
    try {
      auto executable = backend.client().deserialize(*entry);
      Counter::named("PersistentCacheHit").add();
      return executable;
    } catch (const Error&) {
      Counter::named("PersistentCacheDeserializeFailure").add();
    }
  }
  Counter::named("UncachedCompile").add();
  auto executable = backend.client().compile(text, flags, spread);
  try {
    if (capacity > 0) store_entry(key, executable->serialize(), capacity);
  } catch (const Error&) {
    Counter::named("PersistentCacheSerializeFailure").add();
  }
  return executable;
}

std::shared_ptr<const Program> build(Source source, const pjrt::Options& flags) {
  const Clock::time_point start = Clock::now();
  std::shared_ptr<const Placement>& placement = source.interface.placement;
  auto executable = load_or_compile(source.text, flags, source.spread);
  if (placement) placement = std::make_shared<Placement>(placement->settled(*executable));
  Metric::named("CompileTime").add_span(start);
  auto program = std::make_shared<Program>();
  program->interface = std::move(source.interface);
  program->executable = std::move(executable);
  program->charge = Footprint::charge(source.text);
  return program;
}

class StatusLine {
 public:
  explicit StatusLine(size_t node_count) : node_count_(node_count) {}
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() {
    if (shown_ && is_terminal_) std::fputs("\r\033[K", stderr);
  }

  void update() {
    const int64_t seconds =
        std::chrono::duration_cast<std::chrono::seconds>(Clock::now() - start_).count();
    if (seconds < next_) return;
    next_ = is_terminal_ ? seconds + 1 : std::min(2 * seconds, seconds + 30);
    shown_ = true;
    std::fputs(text(is_terminal_ ? "\r" : "", "torch_xla: compiling a graph of ", node_count_,
                    " ops, ", seconds, " s so far", is_terminal_ ? "\033[K" : "\n")
                   .c_str(),
               stderr);
  }

 private:
  size_t node_count_;
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point start_ = Clock::now();
  int64_t next_ = 2;
  bool shown_ = false;
};

}  // namespace

Compilation find_program(const Hash& key, const Target& target) {
  const std::lock_guard lock(shelf().mutex);
  const Compilation* found =
      shelf().programs ? shelf().programs->find(with_target(key, target)) : nullptr;
  return found != nullptr ? *found : Compilation();
}

bool is_compiling_ahead() { return shelf().ahead > 0; }

Compilation start_compilation(const Hash& key, const Target& target, Source source, bool ahead) {
  Backend::get().client();  // loading it sets a variable, which no other thread of ours should do
  const std::lock_guard lock(shelf().mutex);
  if (!shelf().programs) shelf().programs.emplace(Backend::get().settings.programs_in_memory);
  shelf().footprint.make_room(*shelf().programs, source.text);
  pjrt::Options flags = flags_for(target, source.barriers);
  std::packaged_task<std::shared_ptr<const Program>()> task(
      [source = std::move(source), flags = std::move(flags), ahead,
       busy = std::make_unique<pjrt::Busy>()]() mutable {
        const auto until_done = std::move(busy);  // the task lives as long as its result
        if (!ahead) return build(std::move(source), flags);
        const std::lock_guard turn(shelf().turn);
        ++shelf().ahead;
        const auto done = c10::make_scope_exit([] { --shelf().ahead; });
        return build(std::move(source), flags);
      });
  Compilation compilation = task.get_future().share();
  std::thread(std::move(task)).detach();
  return (*shelf().programs)[with_target(key, target)] = compilation;
}

void wait_for_compilation(const Compilation& compilation, size_t node_count) {
  StatusLine status(node_count);
  wait_for(compilation, [&] { status.update(); });
}

size_t programs_in_memory() {
  const std::lock_guard lock(shelf().mutex);
  return shelf().programs ? shelf().programs->size() : 0;
}

}  // namespace lazuli::compile
