#include "run/estimates.h"

#include <sys/resource.h>

#include <algorithm>

#include "base/machine.h"
#include "compile/borrowed.h"
#include "cpu/recipes/recipe.h"
#include "run/head_start.h"
#include "trace/function.h"
#include "trace/op.h"
#include "trace/risk.h"

namespace lazuli::run {
namespace {

constexpr double recording_an_op = 5, following_a_recipe = 1.2, calling_a_kernel = 3;
constexpr double unfolding_an_op = 1;
constexpr double launching = 15, passing_a_buffer = 0.5;
constexpr double bytes_in_a_microsecond = 16e3, multiply_adds_in_a_microsecond = 40e3;
constexpr double compiling_a_program = 40e3, compiling_an_op = 2.5e3;
constexpr int64_t most_ops_in_a_program = 8192;
constexpr int64_t compilers_bytes_for_an_op = 256 << 10;

/// How many of a call's bytes a program would not move, or would move in less time.
double avoidable_bytes(const trace::Signature& signature) {
  const auto moved = static_cast<double>(signature.bytes_moved);
  const bool is_on_images = !signature.operands.empty() &&
                            signature.operands[0].view.sizes.size() >= 4 &&
                            signature.op->name.find("attention") == std::string::npos;
  // A program keeps images channels-last from one layer to the next.
  if (is_on_images) return (signature.recipe && signature.recipe->is_flat ? 1 : 4) * moved;
  if (signature.multiply_adds > 0) return 0;  // both tiers give it to the same kernel
  if (!signature.recipe) return moved;
  return signature.recipe->is_flat ? moved / 4 : moved / 2;  // flat ones are chained already
}

struct Work {
  void add(const trace::Signature& signature) {
    if (signature.folded) {
      saved += unfolding_an_op * static_cast<double>(signature.op_count);
      for (const trace::Function::Step& step : signature.folded->steps) add(*step.signature);
      return;
    }
    const auto parts = static_cast<double>(std::max<size_t>(signature.writes.size(), 1));
    const double calls =
        signature.recipe ? following_a_recipe + parts / 8 : calling_a_kernel * parts;
    const double moving = static_cast<double>(signature.bytes_moved) / bytes_in_a_microsecond;
    const double computing =
        static_cast<double>(signature.multiply_adds) / multiply_adds_in_a_microsecond;
    const double avoided = avoidable_bytes(signature) / bytes_in_a_microsecond;
    time += calls + std::max(moving, avoided) + computing;
    ops += 1 + static_cast<int64_t>(signature.operands.size() / 16);
    if (signature.route == trace::Signature::Route::host_call ||
        compile::program_borrows_kernel(signature)) {
      return;
    }
    saved += calls + avoided;
  }

  double time = 0, saved = 0;
  int64_t ops = 0;
};

/// XLA aborts the process if it runs out of memory, so it gets a fraction of what there is.
int64_t most_ops() {
  auto bytes = static_cast<rlim_t>(usable_memory());
  for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) bytes = std::min(bytes, limit.rlim_cur);
  }
  return std::min(most_ops_in_a_program,
                  static_cast<int64_t>(bytes) / 4 / compilers_bytes_for_an_op);
}

}  // namespace

Estimate estimate(const trace::Graph& graph, const std::vector<Region>& regions, bool overlaps) {
  Estimate total;
  const int64_t limit = most_ops();
  auto next = graph.nodes.begin();
  for (const Region& region :
       regions.empty() ? std::vector<Region>{{graph.nodes.size()}} : regions) {
    Work work;
    for (size_t i = 0; i < region.length; ++i) work.add(*(*next++)->signature);
    total.step += work.time;
    if (region.is_wide) continue;
    total.gain += work.saved - launching;
    if (region.is_repeat) continue;
    total.compilation += compiling_a_program + compiling_an_op * static_cast<double>(work.ops);
    total.is_within_limits &= work.ops <= limit;
  }
  // Regions also pass each other what the backward pass needs.
  const size_t buffers =
      graph.inputs.size() + graph.outputs.size() + (regions.empty() ? 0 : graph.nodes.size());
  total.gain -= passing_a_buffer * static_cast<double>(buffers);
  const double recording = recording_an_op * static_cast<double>(graph.nodes.size());
  if (overlaps && regions.empty()) total.gain += std::min(recording, total.step);
  int64_t bytes_moved = 0;
  for (const trace::Node* node : graph.nodes) bytes_moved += node->signature->bytes_moved;
  // With a head start the first tier overlaps too, though on one core fewer.
  if (HeadStart::could_pay(std::ssize(graph.nodes), bytes_moved))
    total.gain -= std::min(recording, total.step) / 2;
  total.step += recording;
  return total;
}

int64_t runs_on_host(const trace::Graph& graph, Cause cause) {
  constexpr int64_t most_ops = 64;
  constexpr double compiling_for_a_device = 400e3, stalling_the_device = 25e3;
  constexpr double bytes_copied_in_a_microsecond = 2e3;
  if (graph.op_count() > most_ops) return 0;
  Work work;
  for (const trace::Node* node : graph.nodes) {
    const trace::Signature& signature = *node->signature;
    if (signature.folded || !signature.functions.empty() || is_collective(signature)) return 0;
    work.add(signature);
  }
  int64_t copied = 0;
  for (const trace::Cell* input : graph.inputs) {
    // Unless the program waits anyway, it should not have to.
    if (input->is_running && cause != Cause::read && cause != Cause::immediate_op) return 0;
    copied += input->layout->bytes;
  }
  for (const trace::Cell* output : graph.outputs) copied += output->layout->bytes;
  const double each =
      stalling_the_device + work.time + static_cast<double>(copied) / bytes_copied_in_a_microsecond;
  return static_cast<int64_t>(compiling_for_a_device / each);
}

}  // namespace lazuli::run
