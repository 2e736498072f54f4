#include "device/bounded/count.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <mutex>

#include "device/bounded/rules.h"
#include "device/bounded/symbols.h"
#include "device/storage.h"
#include "run/runtime.h"
#include "trace/kernel.h"

namespace lazuli::device::bounded {
namespace {

std::recursive_mutex knowledge;

const Count& count_of(const hlo::FactorPtr& factor) { return static_cast<const Count&>(*factor); }

bool has_failed(const at::Tensor& holder) {
  const std::atomic_ref state(slot_of(holder.storage()).cell->state);
  return state.load(std::memory_order_relaxed) == trace::Cell::State::failed;
}

std::optional<int64_t> known_value(const Count& count) {
  const std::lock_guard lock(knowledge);
  return count.value;
}

int64_t value_of(const Count& count) {
  if (const std::optional<int64_t> known = known_value(count)) return *known;
  int64_t value = 0;
  run_blocking()([&] {
    const run::HostContents contents =
        run::Runtime::of(count.holder.device().index())
            .read(slot_of(count.holder.storage()), {run::Cause::size_read});
    value = *static_cast<const int64_t*>(contents.storage.data());
  });
  const std::lock_guard lock(knowledge);
  count.value = value;
  return value;
}

void replace(const Count& count, const Dim& size, const at::Tensor& proof = {}) {
  const std::lock_guard lock(knowledge);
  count.replacement = size;
  count.proof = proof;
}

hlo::FactorPtr last_count(const Dim& size) {
  hlo::FactorPtr last;
  for_each_count(size, [&](const hlo::FactorPtr& count) { last = count; });
  return last;
}

at::Tensor checked_count_on_cpu(const at::Tensor& count, int64_t a, int64_t b,
                                std::string_view message) {
  if (a == b) return count.clone();
  std::string filled(message);
  for (const int64_t size : {a, b}) {
    if (const size_t gap = filled.find("{}"); gap != std::string::npos)
      filled.replace(gap, 2, text(size));
  }
  C10_THROW_ERROR(Error, filled);
}

/// A copy of the count's holder that fails unless the sizes are equal.
at::Tensor checked_count(const Count& count, const Dim& a, const Dim& b, std::string_view message) {
  static const auto op =
      c10::Dispatcher::singleton()
          .findSchemaOrThrow("lazuli::checked_count", "")
          .typed<at::Tensor(const at::Tensor&, c10::SymInt, c10::SymInt, std::string_view)>();
  at::Tensor checked;
  run_blocking()([&] {
    const trace::PlainDispatch plain;
    checked = op.call(count.holder, symbolic(a), symbolic(b), message);
  });
  return checked;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  m.def("checked_count(Tensor count, SymInt a, SymInt b, str message) -> Tensor");
}

TORCH_LIBRARY_IMPL(lazuli, CPU, m) { m.impl("checked_count", checked_count_on_cpu); }

Dim open_size(std::shared_ptr<Count> count) {
  static std::atomic<int64_t> made = 0;
  install_rules();
  count->id = made++;
  return size_of(std::move(count));
}

Dim current(const Dim& size) {
  if (!size.is_open()) return size;
  const std::lock_guard lock(knowledge);
  bool changes = false;
  for_each_count(size, [&](const hlo::FactorPtr& factor) {
    const Count& count = count_of(factor);
    if (count.proof.defined() && has_failed(count.proof)) count.replacement.reset();
    changes |= count.replacement.has_value();
  });
  if (!changes) return size;
  return substituted(size, [](const hlo::FactorPtr& factor) {
    const std::optional<Dim>& replacement = count_of(factor).replacement;
    return replacement ? current(*replacement) : size_of(factor);
  });
}

bool is_known(const Dim& size) {
  bool known = true;
  for_each_count(current(size), [&](const hlo::FactorPtr& count) {
    known &= known_value(count_of(count)).has_value();
  });
  return known;
}

int64_t real_size(const Dim& size) {
  const auto value = [](const hlo::FactorPtr& count) { return Dim(value_of(count_of(count))); };
  return substituted(current(size), value).fixed();
}

void settle(const Dim& size) {
  for_each_count(current(size), [](const hlo::FactorPtr& count) {
    replace(count_of(count), value_of(count_of(count)));
  });
}

// Both sizes come to depend on the check's result, so that whatever is computed with them fails
// along with it.
bool assume_equal(const Dim& a, const Dim& b) {
  const Dim first = current(a);
  const Dim second = current(b);
  if (first == second) return true;
  const std::optional<hlo::Solution> solution = solve(first, second);
  if (!solution) return false;
  const Count& replaced = count_of(solution->count);
  if (is_known(first) && is_known(second)) {
    if (real_size(first) != real_size(second)) return false;
    replace(replaced, solution->value);
    return true;
  }
  const hlo::FactorPtr factor = last_count(solution->value);
  const Count& kept = count_of(factor);
  if (kept.holder.device() != replaced.holder.device()) return false;
  auto checked = std::make_shared<Count>();
  checked->least = kept.least;
  checked->bound = kept.bound;
  checked->holder = checked_count(
      kept, first, second,
      "The bounded sizes {} and {} have to be equal. Unlike plain sizes they never broadcast, not "
      "even if one is 1");
  replace(replaced, solution->value, checked->holder);
  replace(kept, open_size(checked), checked->holder);
  return true;
}

void require_equal(const Dim& a, const Dim& b) {
  if (!assume_equal(a, b)) throw hlo::NeedsFixedSize();
}

void assume_zero(const Dim& size, std::string_view message) {
  checked_count(count_of(last_count(size)), size, 0, message);
}

std::function<void()>& before_first_count() {
  static auto& prepare = *new std::function([] {});
  return prepare;
}

std::function<void(const std::function<void()>&)>& run_blocking() {
  static auto& runner = *new std::function([](const std::function<void()>& work) { work(); });
  return runner;
}

}  // namespace lazuli::device::bounded
