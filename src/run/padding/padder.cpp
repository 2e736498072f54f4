#include "run/padding/padder.h"

#include <algorithm>

#include "run/padding/measures.h"

namespace lazuli::run {
namespace {

using hlo::Ints;

bool is_cheap(const trace::Graph& graph, const Padded& padded) {
  constexpr int64_t few_bytes = 512 << 20;
  int64_t bytes = 0;
  try {
    for (const auto& [cell, room] : padded.padding_of(graph).rooms) bytes += room->bytes;
  } catch (const std::exception&) {  // it cannot be padded, or its size overflows
    return false;
  }
  return bytes <= few_bytes;
}

}  // namespace

compile::Padding Padded::padding_of(const trace::Graph& graph) const {
  const hlo::Shape open = model->counts(bounds);
  return padding_for(graph, open, model->integers(open), moving);
}

std::optional<Ints> Padder::counts_in(Family& family, Ints integers, bool may_guess) {
  constexpr size_t most_guesses = 6;
  if (family.model) {
    if (std::optional<Ints> counts = family.model->counts_in(integers)) return counts;
  }
  if (!may_guess || family.samples.size() > most_guesses ||
      std::ranges::count(family.samples, integers) > 0)
    return std::nullopt;
  family.samples.push_back(std::move(integers));
  std::optional<SizeModel> model = SizeModel::fit(family.samples);
  if (!model) return std::nullopt;
  family.model = std::make_shared<SizeModel>(std::move(*model));
  family.wishes.clear();
  family.bounds.clear();
  return family.model->counts_in(family.samples.back());
}

// Larger bounds that already have a program serve until the tighter ones have earned their own.
Ints Padder::choose_bounds(Family& family, const trace::Graph& graph, Padded padded,
                           Compiles compiles) {
  constexpr int64_t small_size = 64;
  constexpr int64_t runs_to_earn = 64;
  const Ints tightest = padded.model->bounds_for(padded.counts, 0);
  const auto [wish, is_new] = family.wishes.try_emplace(tightest, tightest);
  padded.bounds = padded.model->bounds_for(padded.counts, small_size);
  if (is_new && padded.bounds != tightest && is_cheap(graph, padded)) wish->second = padded.bounds;
  Bounds& own = family.bounds[wish->second];
  const bool makes_do = compiles == Compiles::never ||
                        (compiles == Compiles::when_earned && ++own.runs < runs_to_earn);
  if (!own.is_compiled && makes_do) {
    for (const auto& [bounds, other] : family.bounds) {
      if (other.is_compiled && std::ranges::equal(padded.counts, bounds, std::less_equal()))
        return bounds;
    }
  }
  own.is_compiled |= compiles != Compiles::never;
  return wish->second;
}

std::optional<Padded> Padder::plan(const trace::Graph& graph, int64_t sightings,
                                   Compiles compiles) {
  constexpr int64_t often = 16;
  constexpr int64_t most_own_programs = 8;
  Measures measures(graph);
  Family& family = families_[measures.form];
  ++family.runs;
  if (compiles == Compiles::when_earned && sightings >= often &&
      sightings * most_own_programs >= family.runs)
    return std::nullopt;
  std::optional<Ints> counts =
      counts_in(family, std::move(measures.integers), compiles != Compiles::never);
  const Hash key = family.offsets.note(graph, measures.form, [&](size_t node) {
    for (size_t i = node == 0 ? 0 : measures.ends[node - 1]; counts && i < measures.ends[node];
         ++i) {
      if (family.model->varies(i)) return true;
    }
    return false;
  });
  if (!counts) return std::nullopt;
  Padded padded{key, measures.form, family.offsets.moving(), family.model, std::move(*counts)};
  padded.bounds = choose_bounds(family, graph, padded, compiles);
  padded.key.add(family.model->hash());
  for (const int64_t bound : padded.bounds) padded.key.add(bound);
  return padded;
}

void Padder::give_up(const Padded& padded) { families_[padded.form].model = nullptr; }

}  // namespace lazuli::run
