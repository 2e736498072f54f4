#include "run/recipes.h"

#include <c10/core/CPUAllocator.h>

#include "compile/borrowed.h"
#include "cpu/recipes/recipe.h"
#include "hlo/builder.h"
#include "hlo/elementwise.h"
#include "hlo/work.h"
#include "pjrt/recycling.h"
#include "run/crew.h"
#include "run/executor.h"
#include "trace/kernel.h"

namespace lazuli::run {
namespace {

std::byte* start_of(const c10::Storage& storage) {
  return static_cast<std::byte*>(storage.mutable_data());
}

bool is_plain(const trace::Signature::Operand& operand) {
  return !operand.view.conjugate && !operand.view.negative;
}

}  // namespace

void add_recipe(trace::Signature& signature, const hlo::Values& operands,
                const trace::Applied& applied) {
  const Tier tier = Backend::get().settings.tier;
  signature.multiply_adds = hlo::multiply_adds(hlo::Builder::current().main());
  if (!Executor::current().interprets() || tier == Tier::interpreted) return;
  if (!std::ranges::all_of(signature.operands, is_plain) ||
      compile::first_tier_borrows_kernel(signature)) {
    return;
  }
  std::vector<cpu::Laid> given;
  given.reserve(operands.size());
  std::vector<int32_t> users(signature.inputs.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    given.push_back({operands[i], signature.operands[i].view.strides});
    ++users[signature.operands[i].input];
  }
  std::vector<cpu::Laid> results(applied.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (const trace::LayoutPtr& layout = signature.results[i])
      results[i] = {cast(applied.results[i], applied.results[i].dtype()), layout->strides};
  }
  std::vector<cpu::Overwrite> overwrites;
  for (size_t i = 0; i < applied.contents.size(); ++i) {
    const int32_t index = applied.written_operands[i];
    if (overwrites.size() == signature.written_operands.size()) break;
    if (signature.written_operands[overwrites.size()] != index) continue;  // it is only read
    const trace::Signature::Operand& operand = signature.operands[index];
    if (users[operand.input] > 1) return;
    overwrites.push_back({index, cast(applied.contents[i], operand.view.dtype)});
  }
  signature.recipe = cpu::write_recipe(given, results, overwrites);
}

c10::Storage recycled_storage(int64_t bytes) {
  constexpr int64_t large = 128 << 10;
  constexpr int64_t too_large_to_keep = 64 << 20;
  if (bytes < large || bytes > too_large_to_keep) return trace::allocate_host(bytes);
  void* const block = pjrt::take_block(bytes);
  if (block == nullptr) return trace::allocate_host(bytes);  // which words the error
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
          c10::DataPtr(block, block, pjrt::give_block, c10::kCPU), c10::GetCPUAllocator(), true};
}

Places places_for(const trace::Node& node, std::byte* workspace,
                  c10::ArrayRef<c10::Storage> storages,
                  c10::SmallVectorImpl<c10::Storage>& results) {
  const trace::Signature& signature = *node.signature;
  Places places{workspace};
  for (size_t i = 0; i < signature.operands.size(); ++i) {
    const trace::Signature::Operand& operand = signature.operands[i];
    places.push_back(start_of(storages[operand.input]) +
                     node.offsets[i] * c10::elementSize(operand.dtype));
  }
  for (const trace::LayoutPtr& layout : signature.results) {
    results.push_back(layout ? recycled_storage(layout->bytes) : c10::Storage());
    if (layout) places.push_back(start_of(results.back()));
  }
  return places;
}

void follow_recipe(const trace::Node& node, c10::ArrayRef<c10::Storage> storages,
                   c10::SmallVectorImpl<c10::Storage>& results) {
  constexpr int64_t little = 32 << 10;  // bytes, which are never worth a second thread
  const cpu::Recipe& recipe = *node.signature->recipe;
  alignas(64) std::array<std::byte, 4096> nearby;
  const c10::Storage workspace = recipe.workspace_bytes > std::ssize(nearby)
                                     ? recycled_storage(recipe.workspace_bytes)
                                     : c10::Storage();
  const Places places =
      places_for(node, workspace ? start_of(workspace) : nearby.data(), storages, results);
  recipe.set_scalars(places[0], {node.numbers.data(), node.numbers.size()});
  recipe.run_steps(places.data(),
                   node.signature->bytes_moved < little ? kernels::Team() : Crew::team());
}

}  // namespace lazuli::run
