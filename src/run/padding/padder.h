#pragma once

#include <map>

#include "base/lru.h"
#include "compile/padding.h"
#include "run/cause.h"
#include "run/offsets.h"
#include "run/padding/size_model.h"

namespace lazuli::run {

/// How one graph is run by a program for larger sizes.
struct Padded {
  compile::Padding padding_of(const trace::Graph& graph) const;

  Hash key;   // of the program
  Hash form;  // of the graph
  std::vector<bool> moving;
  std::shared_ptr<const SizeModel> model;
  hlo::Ints counts, bounds;
};

/// Where every graph has to be compiled, this finds the *families* of graphs that differ only in
/// their sizes, and lets each family share a few programs. The script sees nothing of that.
class Padder {
 public:
  /// Null if the graph is to have a program of its own. `sightings` are of this very graph.
  std::optional<Padded> plan(const trace::Graph& graph, int64_t sightings, Compiles compiles);
  /// For when the program could not be made or run. Later graphs may lead to a better guess.
  void give_up(const Padded& padded);

 private:
  struct Bounds {
    bool is_compiled = false;
    int64_t runs = 0;  // that would have liked these
  };

  struct Family {
    std::vector<hlo::Ints> samples;  // that the last guess did not explain
    std::shared_ptr<const SizeModel> model;
    std::map<hlo::Ints, hlo::Ints> wishes;  // the bounds that are best, by the tightest
    std::map<hlo::Ints, Bounds> bounds;
    Offsets offsets;
    int64_t runs = 0;
  };

  static std::optional<hlo::Ints> counts_in(Family& family, hlo::Ints integers, bool may_guess);
  static hlo::Ints choose_bounds(Family& family, const trace::Graph& graph, Padded padded,
                                 Compiles compiles);

  Lru<Family> families_{256};
};

}  // namespace lazuli::run
