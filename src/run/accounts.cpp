#include "run/accounts.h"

#include <map>
#include <mutex>
#include <unordered_map>

#include "compile/embedder.h"
#include "pjrt/ffi.h"
#include "trace/description.h"
#include "trace/function.h"
#include "trace/op.h"

namespace lazuli::run::accounts {
namespace {

double in_seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

struct Books {
  double now() const { return in_seconds(Clock::now() - start); }

  /// Gives the time since the last change to the activity that counts.
  void catch_up() {
    constexpr size_t most_slices = 1024;
    size_t activity = activity_count - 1;
    while (activity > 0 && doing[activity] == 0) --activity;
    const double end = now();
    std::vector<Seconds>& slices = figures.slices;
    for (; end >= most_slices * figures.slice_seconds; figures.slice_seconds *= 2) {
      for (size_t i = 1; i < slices.size(); ++i) {
        const Seconds slice = std::exchange(slices[i], {});
        std::ranges::transform(slices[i / 2], slice, slices[i / 2].begin(), std::plus());
      }
      slices.resize((slices.size() + 1) / 2);
    }
    const double width = figures.slice_seconds;
    slices.resize(static_cast<size_t>(end / width) + 1);
    for (auto i = static_cast<size_t>(figures.seconds / width); i < slices.size(); ++i) {
      const double first = static_cast<double>(i) * width;
      slices[i][activity] += std::min(end, first + width) - std::max(figures.seconds, first);
    }
    figures.seconds = end;
  }

  void add_call(const trace::Signature& signature, const std::string* location, Way way,
                double seconds) {
    constexpr size_t most_kept_apart = 1 << 16;
    Hash key = figures.calls.size() < most_kept_apart ? signature.hash : signature.op->hash;
    key.add(Hash(reinterpret_cast<uintptr_t>(location), static_cast<uint64_t>(way)));
    const auto [entry, is_new] = calls.try_emplace(key, figures.calls.size());
    if (is_new) {
      figures.calls.push_back({signature.op->name, describe(signature),
                               location != nullptr ? *location : "", way, 0, signature.bytes_moved,
                               signature.multiply_adds});
    }
    ++figures.calls[entry->second].count;
    figures.calls[entry->second].seconds += seconds;
  }

  Clock::time_point start = Clock::now(), last_program_end;
  Figures figures;
  std::array<int64_t, activity_count> doing{};
  std::unordered_map<Hash, size_t, Hash::Bucket> calls;
  std::map<std::tuple<Cause, std::string, const std::string*>, size_t> stops;
  std::unordered_map<int64_t, double> kernels;  // seconds by node, in the program that runs
};

std::mutex mutex;
Books* books = nullptr;
int64_t rounds = 0;

template <class Change>
void with_books(Change change) {
  const std::lock_guard lock(mutex);
  if (books != nullptr) change(*books);
}

/// In bytes, for what takes as long as moving those.
double weight_of(const trace::Signature& signature) {
  constexpr double least = 1e3, bytes_for_a_multiply_add = 0.4;
  double weight = 0;
  if (!signature.folded) {
    return least + static_cast<double>(signature.bytes_moved) +
           bytes_for_a_multiply_add * static_cast<double>(signature.multiply_adds);
  }
  for (const trace::Function::Step& step : signature.folded->steps)
    weight += weight_of(*step.signature);
  return weight;
}

void share_out(Books& kept, std::span<const Site> sites, Way way, double seconds) {
  double total = 0;
  for (const Site& site : sites) total += weight_of(*site.signature);
  for (const auto& [signature, location] : sites) {
    if (!signature->folded) {
      kept.add_call(*signature, location, way, seconds * weight_of(*signature) / total);
      continue;
    }
    for (const trace::Function::Step& step : signature->folded->steps) {
      kept.add_call(*step.signature, step.location, Way::estimated_in_program,
                    seconds * weight_of(*step.signature) / total);
    }
  }
}

void add_kernel(int64_t node, double seconds) {
  with_books([&](Books& kept) { kept.kernels[node] += seconds; });
}

}  // namespace

void start() {
  const std::lock_guard lock(mutex);
  TORCH_CHECK(books == nullptr, "A report is being made already.");
  books = new Books;
  ++rounds;
  are_kept = true;
  pjrt::ffi_timer = add_kernel;
}

Figures finish() {
  const std::lock_guard lock(mutex);
  TORCH_CHECK(books != nullptr, "No report is being made.");
  are_kept = false;
  pjrt::ffi_timer = nullptr;
  const std::unique_ptr<Books> kept(std::exchange(books, nullptr));
  kept->catch_up();
  if (kept->figures.ops == 0) kept->figures.first_op = kept->figures.seconds;
  return std::move(kept->figures);
}

int64_t Doing::enter(Activity activity) {
  int64_t round = 0;
  with_books([&](Books& kept) {
    kept.catch_up();
    ++kept.doing[static_cast<size_t>(activity)];
    round = rounds;
  });
  return round;
}

void Doing::leave(Activity activity, int64_t round) {
  with_books([&](Books& kept) {
    kept.catch_up();
    if (round == rounds) --kept.doing[static_cast<size_t>(activity)];
  });
}

Stopping::Stopping(Cause cause, std::string_view op) : cause_(cause), op_(op) {
  if (!are_kept) return;
  location_ = compile::embedder().user_location();
  start_ = Clock::now();
}

Stopping::~Stopping() {
  constexpr size_t most_ends = 1 << 16;
  if (!start_) return;
  with_books([&](Books& kept) {
    std::vector<Stop>& stops = kept.figures.stops;
    const auto [entry, is_new] =
        kept.stops.try_emplace({cause_, std::string(op_), location_}, stops.size());
    if (is_new) stops.push_back({cause_, std::string(op_), location_ != nullptr ? *location_ : ""});
    Stop& stop = stops[entry->second];
    ++stop.count;
    stop.seconds += in_seconds(Clock::now() - *start_);
    if (stop.ends.size() < most_ends) stop.ends.push_back(kept.now());
  });
}

void add_recorded_op() {
  with_books([](Books& kept) {
    if (kept.figures.ops++ == 0) kept.figures.first_op = kept.now();
  });
}

void add_graph(Standing standing) {
  with_books([&](Books& kept) { ++kept.figures.graphs[static_cast<size_t>(standing)]; });
}

void add_ops(std::span<const Site> sites, Way way, Clock::duration time) {
  with_books([&](Books& kept) { share_out(kept, sites, way, in_seconds(time)); });
}

void add_program(std::span<const Site> sites, Clock::time_point start, Clock::time_point end) {
  with_books([&](Books& kept) {
    // It may have queued behind another.
    const double seconds = in_seconds(end - std::min(std::max(start, kept.last_program_end), end));
    kept.last_program_end = end;
    const auto kernels = std::exchange(kept.kernels, {});
    double timed = 0;
    for (const auto& [node, time] : kernels) timed += time;
    const double scale = timed > seconds ? seconds / timed : 1;  // as they may run side by side
    std::vector<Site> others;
    for (size_t node = 0; node < sites.size(); ++node) {
      const auto found = kernels.find(static_cast<int64_t>(node));
      if (found == kernels.end()) {
        others.push_back(sites[node]);
      } else {
        share_out(kept, sites.subspan(node, 1), Way::in_program, scale * found->second);
      }
    }
    share_out(kept, others, Way::estimated_in_program, std::max(seconds - timed, 0.0));
  });
}

}  // namespace lazuli::run::accounts
