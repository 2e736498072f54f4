#include "run/regions.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace lazuli::run {
namespace {

using Nodes = std::span<trace::Node* const>;

/// A launch costs as much as recording some dozens of ops, so a region has at least so many.
constexpr size_t fewest_nodes = 64;
/// A short stretch is compiled with its surroundings, unless its intermediates take much memory.
constexpr size_t long_stretch = 384, many_repeats = 6;
constexpr int64_t much_memory = 64 << 20;
constexpr size_t many_operands = 256;

/// Nodes that repeat with a period.
struct Stretch {
  size_t start = 0, length = 0, period = 0;
};

/// For each node, the distance to where the run of nodes that it starts comes again, or 0. The run
/// is longer than what repeats within a layer, such as the three projections of attention.
std::vector<size_t> distances_to_repeats(const std::vector<uint64_t>& tokens) {
  constexpr size_t window = 32;
  std::vector<size_t> distances(tokens.size());
  std::unordered_map<uint64_t, size_t> next;
  uint64_t rolling = 0;
  for (size_t i = tokens.size(); i-- > 0;) {
    rolling = (rolling << (64 / window)) + tokens[i];  // older tokens fall off the top
    const auto [entry, is_new] = next.try_emplace(rolling, i);
    if (!is_new) distances[i] = std::exchange(entry->second, i) - i;
  }
  return distances;
}

/// The bytes that are made before each node of `nodes` and read by it or a later one, within
/// `reach`.
hlo::Ints bytes_crossing(Nodes nodes, size_t reach) {
  std::unordered_map<const trace::Cell*, std::pair<size_t, size_t>> made_and_read;
  hlo::Ints crossing(nodes.size() + 1);  // first the changes, then their sums
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const trace::CellPtr& input : nodes[i]->inputs) {
      const auto found = made_and_read.find(input.get());
      if (found == made_and_read.end() || i - found->second.first > reach) continue;
      crossing[std::exchange(found->second.second, i) + 1] += input->layout->bytes;
      crossing[i + 1] -= input->layout->bytes;
    }
    for (const trace::CellPtr& result : nodes[i]->results) made_and_read[result.get()] = {i, i};
  }
  std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());
  return crossing;
}

/// Whether each period makes much and passes little on, as with micro-batches. XLA might work on
/// all of them at once.
bool has_large_transients(Nodes all, const Stretch& stretch) {
  const hlo::Ints alive = bytes_crossing(all, all.size());
  const auto second = alive.begin() + static_cast<ptrdiff_t>(stretch.start + stretch.period);
  const auto [least, most] =
      std::minmax_element(second, second + static_cast<ptrdiff_t>(stretch.period));
  const auto repeats = static_cast<int64_t>(stretch.length / stretch.period);
  return *most > 4 * *least && repeats * (*most - *least) >= much_memory;
}

std::vector<Stretch> find_stretches(Nodes nodes) {
  std::vector<uint64_t> tokens(nodes.size());
  std::ranges::transform(nodes, tokens.begin(),
                         [](const trace::Node* node) { return node->signature->hash.low(); });
  const std::vector<size_t> distances = distances_to_repeats(tokens);
  std::vector<Stretch> stretches;
  int64_t looks_left = 4;  // each is a pass over the graph
  for (size_t i = 0, taken = 0; i < tokens.size();) {
    const size_t period = distances[i];
    size_t end = i;
    while (period > 0 && end + period < tokens.size() && tokens[end] == tokens[end + period]) ++end;
    size_t start = i;
    while (period > 0 && start > taken && tokens[start - 1] == tokens[start - 1 + period]) --start;
    const Stretch stretch{start, end + period - start, period};
    const bool is_long = stretch.length >= std::max(long_stretch, many_repeats * period);
    if (period > 0 && (is_long || (stretch.length >= 2 * period && period >= 16 &&
                                   looks_left-- > 0 && has_large_transients(nodes, stretch)))) {
      stretches.push_back(stretch);
      i = taken = stretch.start + stretch.length;
    } else {
      i = std::max(i + 1, end);
    }
  }
  return stretches;
}

class Divider {
 public:
  Divider(Nodes nodes, size_t wide) : nodes_(nodes), wide_(wide) {}

  /// Cuts where the least is passed to the ops close by, which is where fusion loses least.
  void add(const Stretch& stretch) {
    const size_t period = stretch.period;
    const Nodes sample = nodes_.subspan(stretch.start, std::min(3 * period, stretch.length));
    const hlo::Ints crossing = bytes_crossing(sample, period);
    const auto second = crossing.begin() + static_cast<ptrdiff_t>(period);
    const size_t phase = std::min_element(second, second + static_cast<ptrdiff_t>(period)) - second;
    int64_t bytes = 0;
    for (const trace::Node* node : sample.first(period)) bytes += node->signature->bytes_moved;
    const size_t length =
        bytes >= much_memory / 4 ? period : (fewest_nodes + period - 1) / period * period;
    add_rest(stretch.start + phase);
    for (bool is_repeat = false; done_ + length <= stretch.start + stretch.length; is_repeat = true)
      add_region({length, is_repeat, false});
  }

  void add_rest(size_t end) {
    const auto is_wide = [&](size_t i) {
      return nodes_[i]->inputs.size() >= wide_ && !nodes_[i]->signature->folded;
    };
    while (done_ < end) {
      size_t last = done_;
      while (last + 1 < end && is_wide(last + 1) == is_wide(done_)) ++last;
      add_region({last + 1 - done_, false, is_wide(done_)});
    }
  }

  std::vector<Region> regions;

 private:
  void add_region(const Region& region) {
    regions.push_back(region);
    done_ += region.length;
  }

  Nodes nodes_;
  size_t wide_;  // operands
  size_t done_ = 0;
};

}  // namespace

std::vector<Region> find_regions(const trace::Graph& graph) {
  const std::vector<Stretch> stretches = find_stretches(graph.nodes);
  // Beside repeating layers, the ops on all their parameters would be most of the compilation.
  Divider divider(graph.nodes, stretches.empty() ? 4 * many_operands : many_operands / 4);
  for (const Stretch& stretch : stretches) divider.add(stretch);
  divider.add_rest(graph.nodes.size());
  if (divider.regions.size() == 1 && !divider.regions[0].is_wide) return {};
  return std::move(divider.regions);
}

}  // namespace lazuli::run
