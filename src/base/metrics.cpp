#include "base/metrics.h"

#include <algorithm>

#include "base/timeline.h"

namespace lazuli {
namespace {

template <class T>
struct Table {
  std::mutex mutex;
  std::map<std::string, T> entries;

  static Table& get() {
    static Table& table = *new Table;  // other threads may still count during exit
    return table;
  }

  static T& find(const std::string& name) {
    const std::lock_guard lock(get().mutex);
    return get().entries[name];
  }

  template <class Visit>
  static void for_each(Visit visit) {
    const std::lock_guard lock(get().mutex);
    for (auto& [name, entry] : get().entries) visit(name, entry);
  }
};

}  // namespace

Counter& Counter::named(const std::string& name) { return Table<Counter>::find(name); }

std::map<std::string, int64_t> Counter::all() {
  std::map<std::string, int64_t> values;
  Table<Counter>::for_each([&](const std::string& name, const Counter& counter) {
    if (counter.value_ != 0) values[name] = counter.value_;
  });
  return values;
}

void Counter::clear_all() {
  Table<Counter>::for_each([](const std::string&, Counter& counter) { counter.value_ = 0; });
}

Metric& Metric::named(const std::string& name) { return Table<Metric>::find(name); }

std::map<std::string, Metric::Data> Metric::all() {
  std::map<std::string, Data> values;
  Table<Metric>::for_each([&](const std::string& name, Metric& metric) {
    const std::lock_guard lock(metric.mutex_);
    if (metric.data_.total_samples > 0) values[name] = metric.data_;
  });
  for (auto& [name, data] : values) std::ranges::sort(data.recent, {}, &Sample::time);
  return values;
}

void Metric::clear_all() {
  Table<Metric>::for_each([](const std::string&, Metric& metric) {
    const std::lock_guard lock(metric.mutex_);
    metric.data_ = {};
  });
}

void Metric::add(double value, Clock::time_point time) {
  const std::lock_guard lock(mutex_);
  if (data_.total_samples < kept_samples) data_.recent.emplace_back();
  data_.recent[data_.total_samples++ % kept_samples] = {time, value};
  data_.accumulator += value;
}

void Metric::add_span(Clock::time_point start, Clock::time_point end) {
  add(std::chrono::duration<double, std::nano>(end - start).count(), end);
  if (!timeline::has_listeners()) return;
  Table<Metric>::for_each([&](const std::string& name, const Metric& metric) {
    if (&metric == this) timeline::add({name, start, end});
  });
}

}  // namespace lazuli
