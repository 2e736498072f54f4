#include "run/chain.h"

#include <algorithm>

#include "cpu/recipes/recipe.h"
#include "run/crew.h"
#include "run/recipes.h"
#include "trace/kernel.h"

namespace lazuli::run {
namespace {

using kernels::Loop;

constexpr int64_t stretch = 4096, stretch_bytes = 8 * stretch;
constexpr size_t most_calls = 16;
constexpr int64_t most_new_bytes = 256 << 20;
constexpr int64_t most_passing = 16;  // results that only pass from one loop of a group to another
constexpr int64_t room_for_a_thread = Loop::flat_room + most_passing * stretch_bytes;

template <class Visit>
void for_each_access(const Loop& loop, const Visit& visit) {
  for (const Loop::Access& load : loop.loads)
    visit(load, load.kind == Loop::Access::Kind::uniform ? 1 : loop.count, false);
  for (const Loop::Access& store : loop.stores) visit(store, loop.count, true);
}

}  // namespace

bool Chain::takes(const trace::Node& node) {
  constexpr int64_t large = 512 << 10;  // less stays in the cache anyway
  const trace::Signature& signature = *node.signature;
  const auto needs_a_copy = [&](const trace::Signature::Write& write) {
    const trace::CellPtr& old = node.inputs[write.input];
    return !write.replaces_all && (old.use_count() > 1 || old->shared);
  };
  return signature.bytes_moved >= large && signature.recipe && signature.recipe->is_flat &&
         !node.in_doubt && std::ranges::none_of(signature.writes, needs_a_copy);
}

bool Chain::may_join(const Loop& loop, c10::ArrayRef<std::byte*> places,
                     c10::ArrayRef<const c10::Storage*> owners) const {
  bool is_in_step = true;
  for_each_access(loop, [&](const Loop::Access& access, int64_t count, bool writes) {
    const auto found = uses_.find(owners[access.place]->unsafeGetStorageImpl());
    if (found == uses_.end() || !(writes || found->second.is_written)) return;
    const Use& use = found->second;
    is_in_step &= !use.is_mixed && use.start == places[access.place] + access.offset &&
                  use.count == count && count == loop.count && use.bytes == access.bytes;
  });
  return is_in_step;
}

size_t Chain::leader_of(size_t link) const {
  while (links_[link].leader != link) link = links_[link].leader;
  return link;
}

void Chain::link(const Loop& loop, c10::ArrayRef<std::byte*> places,
                 c10::ArrayRef<const c10::Storage*> owners, int64_t first_result) {
  const size_t number = links_.size();
  Link& link = links_.emplace_back(Link{.loop = &loop, .leader = number});
  for_each_access(loop, [&](const Loop::Access& access, int64_t count, bool writes) {
    std::byte* const start = link.starts.emplace_back(places[access.place] + access.offset);
    if (access.place == 0) return link.uses.push_back(nullptr);
    const c10::Storage& storage = *owners[access.place];
    const Use first{storage, start, count, access.bytes, false, false, access.place >= first_result,
                    number};
    Use& use = uses_.try_emplace(storage.unsafeGetStorageImpl(), first).first->second;
    link.uses.push_back(&use);
    use.is_mixed |= use.start != start || use.count != count || count != loop.count ||
                    use.bytes != access.bytes;
    use.is_written |= writes;
    if (use.is_mixed) return;
    const auto [earlier, later] = std::minmax({leader_of(use.link), leader_of(number)});
    links_[later].leader = earlier;
  });
}

void Chain::add(const trace::Node& node, c10::ArrayRef<c10::Storage> storages,
                c10::SmallVectorImpl<c10::Storage>& results) {
  const trace::Signature& signature = *node.signature;
  const cpu::Recipe& recipe = *signature.recipe;
  if (calls_.size() >= most_calls || new_bytes_ >= most_new_bytes) run();
  if (!room_) room_ = recycled_storage(Crew::team().size * room_for_a_thread);
  const c10::Storage workspace = trace::allocate_host(recipe.workspace_bytes);
  const Places places =
      places_for(node, static_cast<std::byte*>(workspace.mutable_data()), storages, results);
  c10::SmallVector<const c10::Storage*, 8> owners{&workspace};
  for (const trace::Signature::Operand& operand : signature.operands)
    owners.push_back(&storages[operand.input]);
  for (const c10::Storage& result : results) {
    if (result) owners.push_back(&result);
  }
  recipe.set_scalars(places[0], {node.numbers.data(), node.numbers.size()});
  for (const cpu::Recipe::Step& step : recipe.steps) {
    const Loop& loop = std::get<Loop>(step);
    if (loop.stores[0].place == 0) {
      loop.run(places.data(), {});
      continue;
    }
    if (!may_join(loop, places, owners)) run();
    link(loop, places, owners, 1 + std::ssize(signature.operands));
  }
  calls_.push_back({node.signature, node.location});
  workspaces_.push_back(workspace);
  for (const trace::LayoutPtr& result : signature.results) new_bytes_ += result ? result->bytes : 0;
}

void Chain::run_group(const std::vector<const Link*>& group, const kernels::Team& team) const {
  const int64_t count = group[0]->loop->count;
  const int64_t threads = static_cast<int64_t>(room_.nbytes()) / room_for_a_thread;
  const kernels::Split shares(
      count, std::min(threads, team.tasks_for(64 * count * std::ssize(group), 1)), 64);
  team.for_each(shares.count(), [&](int64_t share) {
    std::byte* const room =
        static_cast<std::byte*>(room_.mutable_data()) + share * room_for_a_thread;
    const kernels::Range own = shares[share];
    c10::SmallVector<std::byte*, 16> starts;
    for (int64_t first = own.start; first < own.end(); first += stretch) {
      for (const Link* link : group) {
        starts.clear();
        for_each_access(*link->loop, [&](const Loop::Access& access, int64_t length, bool) {
          const Use* use = link->uses[starts.size()];
          starts.push_back(use != nullptr && use->room >= 0
                               ? room + Loop::flat_room + use->room * stretch_bytes
                               : link->starts[starts.size()] +
                                     (length > 1 ? first * access.bytes : 0));
        });
        link->loop->run_flat(starts.data(), std::min(stretch, own.end() - first), room);
      }
    }
  });
}

void Chain::run_links() {
  std::vector<std::vector<const Link*>> groups(links_.size());
  for (size_t i = 0; i < links_.size(); ++i) groups[leader_of(i)].push_back(&links_[i]);
  hlo::Ints passing(links_.size());
  for (auto& [key, use] : uses_) {
    int64_t& taken = passing[leader_of(use.link)];
    if (use.is_new && use.storage.use_count() == 1 && taken < most_passing) use.room = taken++;
  }
  const kernels::Team team = Crew::team();
  const Clock::time_point start = Clock::now();
  for (const std::vector<const Link*>& group : groups) {
    if (!group.empty()) run_group(group, team);
  }
  if (accounts::are_kept)
    accounts::add_ops(calls_, accounts::Way::own_kernel, Clock::now() - start);
  workspaces_.clear();
  links_.clear();
  uses_.clear();
  calls_.clear();
  new_bytes_ = 0;
}

}  // namespace lazuli::run
