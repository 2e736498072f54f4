#include "run/headroom.h"

#include <numeric>

#include "compile/backend.h"
#include "compile/narrowing.h"

namespace lazuli::run {

bool Headroom::check(const trace::Graph& graph, const compile::Program& program,
                     const hlo::Ints& kept, int device) {
  const compile::Interface& interface = program.interface;
  const auto bytes_of_output = [&](size_t i) {
    const bool has_room = !interface.output_rooms.empty() && interface.output_rooms[i];
    const trace::Layout& layout =
        *(has_room ? interface.output_rooms[i] : graph.outputs[i]->layout);
    if (!compile::narrows_floats()) return layout.bytes;
    return hlo::product(layout.sizes) * byte_size(compile::resting_type(layout).dtype);
  };
  hlo::Ints all;
  for (size_t i = 0; i < graph.outputs.size(); ++i) all.push_back(bytes_of_output(i));
  all.push_back(program.executable->scratch_bytes());
  hlo::Ints fresh = all;
  for (size_t i = 0; i < interface.donated.size(); ++i) {
    if (!std::ranges::binary_search(kept, interface.donated[i])) fresh[interface.heirs[i]] = 0;
  }
  const int64_t needed = std::reduce(fresh.begin(), fresh.end());
  const int64_t peak = Ledger::of(device).used + needed;
  if (program.has_succeeded && peak <= most_granted_) return false;
  const compile::Backend& backend = compile::Backend::get();
  const auto has_room = [&](hlo::Ints blocks) {
    std::erase(blocks, 0);
    return backend.client().has_room(backend.device(device), blocks);
  };
  const bool spares_inputs = !program.has_succeeded && has_room(all);
  if (!spares_inputs && !has_room(fresh))
    throw pjrt::OutOfMemory(text("The step needs ", (needed >> 20) + 1, " MiB more."));
  most_granted_ = std::max(most_granted_, peak);
  return spares_inputs;
}

}  // namespace lazuli::run
