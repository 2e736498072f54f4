#pragma once

#include <optional>

#include "hlo/polynomial.h"

namespace lazuli::run {

/// A guess at how a list of integers follows from a few counts, made from a few such lists. A wrong
/// guess does no harm, as each new list is checked against it.
class SizeModel {
 public:
  /// The samples have one length. Null if it would take too many counts.
  static std::optional<SizeModel> fit(const std::vector<hlo::Ints>& samples);

  /// The counts that give exactly these integers, if there are such.
  std::optional<hlo::Ints> counts_in(const hlo::Ints& integers) const;
  const Hash& hash() const { return hash_; }
  bool varies(size_t position) const { return roles_[position] != constant; }

  /// The next bounds at which the commonest sizes are powers of two, and no less than `floor`.
  hlo::Ints bounds_for(const hlo::Ints& counts, int64_t floor) const;
  /// The counts, as open sizes.
  hlo::Shape counts(const hlo::Ints& bounds) const;
  /// The integers, in terms of those.
  hlo::Shape integers(const hlo::Shape& counts) const;

 private:
  struct Count {
    size_t position = 0;  // of an integer that equals it
    int64_t least = 0;
    int64_t shift = 0;  // from it to the commonest of the sizes that differ from it by a constant
  };

  static constexpr int32_t constant = -1;

  hlo::Shape formulas_for(const hlo::Shape& counts) const;

  Hash hash_;
  hlo::Ints first_;             // sample
  std::vector<int32_t> roles_;  // for each integer, its formula
  hlo::Shape formulas_;
  std::vector<Count> counts_;
};

}  // namespace lazuli::run
