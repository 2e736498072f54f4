#include "run/steps.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace lazuli::run {
namespace {

/// Shorter periods are taken several at a time, to be worth a launch.
constexpr size_t shortest_step = 128;
/// From here on, layers of a model count as steps too.
constexpr size_t very_long = 1 << 15;

/// One number for each node, newest first. A model's layers repeat ops as its steps do, but only
/// steps come back to the same storages, so by default the ones older than the tape count too.
std::vector<uint64_t> tokens_of(const trace::Nodes& nodes) {
  std::vector<uint64_t> tokens(nodes.size());
  std::ranges::transform(nodes, tokens.rbegin(), [&](const std::unique_ptr<trace::Node>& node) {
    Hash token = node->signature->hash;
    for (const trace::CellPtr& input : node->inputs) {
      if (nodes.size() < very_long && input->born < nodes[0]->time) token.add(input->born);
    }
    return token.low();
  });
  return tokens;
}

/// The period of the longest prefix that repeats at least twice, if that covers half the tokens.
std::optional<size_t> find_period(const std::vector<uint64_t>& tokens) {
  std::vector<size_t> borders(tokens.size() + 1);  // as in Knuth, Morris and Pratt's search
  std::optional<size_t> period;
  for (size_t length = 2; length <= tokens.size(); ++length) {
    size_t border = borders[length - 1];
    while (border > 0 && tokens[border] != tokens[length - 1]) border = borders[border];
    borders[length] = border + static_cast<size_t>(tokens[border] == tokens[length - 1]);
    if (2 * borders[length] >= length && 2 * length >= tokens.size())
      period = length - borders[length];
  }
  return period;
}

/// The node, in the last period but one, before which the fewest bytes of intermediates are alive.
size_t quietest_point(const trace::Nodes& nodes, size_t period) {
  std::unordered_map<uint64_t, size_t> last_touch;  // by the storage's time of birth
  std::vector<int64_t> alive(nodes.size() + 1);     // first the changes, then their sums
  for (size_t i = 0; i < nodes.size(); ++i) {
    last_touch[nodes[i]->time] = i;
    for (const trace::CellPtr& input : nodes[i]->inputs) {
      const auto found = last_touch.find(input->born);
      if (found == last_touch.end()) continue;
      alive[std::exchange(found->second, i) + 1] += input->layout->bytes;
      alive[i + 1] -= input->layout->bytes;
    }
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  const auto end = alive.end() - 1 - static_cast<ptrdiff_t>(period);
  return std::min_element(end - static_cast<ptrdiff_t>(period), end) - alive.begin();
}

}  // namespace

void StepFinder::look_for_period(const trace::Nodes& nodes) {
  next_look_ = 2 * (nodes.size() + folded_ops_);
  const std::optional<size_t> period = find_period(tokens_of(nodes));
  if (!period) return;
  const size_t start = quietest_point(nodes, *period);
  const size_t ops = trace::op_count(std::span(nodes).subspan(start, *period));
  const size_t length = (shortest_step + ops - 1) / ops * *period;
  for (size_t i = 0; i < length; ++i)
    step_.push_back(nodes[start + i % *period]->signature->hash.low());
  cursor_ = length - *period + (nodes.size() - start) % *period;
}

std::optional<Cause> StepFinder::cut_due(const trace::Tape& tape) {
  if (tape.nodes().empty()) {
    pending_bytes_ = 0;
    return std::nullopt;
  }
  const size_t pending = tape.nodes().size() + folded_ops_;
  if (at_boundary_) return Cause::step_found;
  if (pending >= most_pending_nodes || pending_bytes_ >= most_pending_bytes_)
    return Cause::too_much_pending;
  if (step_.empty() && pending >= next_look_) look_for_period(tape.nodes());
  return std::nullopt;
}

void StepFinder::recorded(const trace::Node& node) {
  at_boundary_ = false;
  folded_ops_ += node.signature->op_count - 1;
  if (step_.empty()) return;
  if (step_[cursor_] != node.signature->hash.low()) {
    step_.clear();
  } else if (++cursor_ == step_.size()) {
    cursor_ = 0;
    at_boundary_ = true;
  }
}

void StepFinder::was_cut(Cause cause) {
  if (cause == Cause::sync) {
    marks_steps_ = true;
    step_.clear();
  }
  if (cause == Cause::update_in_doubt) step_.clear();
  at_boundary_ = false;
  next_look_ = marks_steps_ ? first_look_when_marked : first_look;
  pending_bytes_ = 0;
  folded_ops_ = 0;
}

}  // namespace lazuli::run
