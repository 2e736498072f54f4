#include "run/fringes.h"

namespace lazuli::run {
namespace {

constexpr int64_t fewest_ops = 64;
constexpr int64_t repeats_when_settled = 3;

using Nodes = std::span<trace::Node* const>;

uint64_t signature_of(const trace::Node* node) { return Hash::Bucket()(node->signature->hash); }

Nodes longest_unchanged(Nodes nodes, const std::vector<uint64_t>& before) {
  Nodes longest;
  size_t start = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (signature_of(nodes[i]) != before[i]) start = i + 1;
    if (i + 1 - start > longest.size()) longest = nodes.subspan(start, i + 1 - start);
  }
  return longest;
}

double bytes_moved(Nodes nodes) {
  double bytes = 0;
  for (const trace::Node* node : nodes) bytes += static_cast<double>(node->signature->bytes_moved);
  return bytes;
}

/// Beside a heavier fringe, it pays to compile each shape whole.
bool is_core(Nodes part, Nodes all) {
  return 4 * trace::op_count(part) >= 3 * trace::op_count(all) &&
         4 * bytes_moved(part) >= 3 * bytes_moved(all);
}

}  // namespace

size_t FringeFinder::first_part(const trace::Graph& graph) {
  const Nodes nodes = graph.nodes;
  if (graph.op_count() < fewest_ops) return nodes.size();
  Outline& seen = outlines_[graph.outline()];
  const Nodes core = seen.signatures.empty() ? Nodes() : longest_unchanged(nodes, seen.signatures);
  if (core.size() == nodes.size())
    return ++seen.repeats < repeats_when_settled ? seen.first_part : nodes.size();
  seen = {.first_part = nodes.size()};
  for (const trace::Node* node : nodes) seen.signatures.push_back(signature_of(node));
  if (is_core(core, nodes))
    seen.first_part = core.data() == nodes.data() ? core.size() : core.data() - nodes.data();
  return seen.first_part;
}

}  // namespace lazuli::run
