#include "run/offsets.h"

namespace lazuli::run {

Hash Offsets::note(const trace::Graph& graph, Hash key,
                   const std::function<bool(size_t)>& is_padded) {
  size_t position = 0;
  for (size_t number = 0; number < graph.nodes.size(); ++number) {
    const trace::Node& node = *graph.nodes[number];
    for (size_t i = 0; i < node.offsets.size(); ++i, ++position) {
      const int64_t offset = node.offsets[i];
      if (position == first_.size()) first_.push_back(offset);
      if (first_[position] == offset) {
        if (offset != 0) key.add(Hash(position, offset));
        continue;
      }
      first_[position] = -1;
      moving_.resize(first_.size());
      moving_[position] = true;
      const trace::Signature::Operand& operand = node.signature->operands[i];
      const int64_t bytes = node.signature->inputs[operand.input]->bytes;
      const int kind =
          is_padded && is_padded(number) ? 0 : lower::access_kind(bytes, operand.view, offset);
      key.add(Hash(position, -1 - kind));
    }
  }
  return key;
}

}  // namespace lazuli::run
