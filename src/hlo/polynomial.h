// Open sizes: polynomials over counts. They are kept in a normal form, so that sizes and strides
// that are equal whatever the counts turn out to be also compare equal.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "hlo/shape.h"

namespace lazuli::hlo {

/// The work cannot be done with an open size. Users never see it: the op is recorded again with the
/// real sizes.
struct NeedsFixedSize : Error {
  NeedsFixedSize() : Error("a size is known only when the program runs") {}
};

/// A count, or a function of two sizes that no polynomial expresses. It is never negative.
/// Whoever makes counts derives from this, to say where their values are.
struct Factor {
  enum class Kind : uint8_t { count, minimum, maximum, quotient };

  virtual ~Factor() = default;

  Kind kind = Kind::count;
  int64_t id = 0;  // tells counts apart, and orders them
  int64_t least = 0, bound = 0;
  Dim a, b;  // of a function
};

using FactorPtr = std::shared_ptr<const Factor>;

struct Monomial {
  int64_t coefficient = 0;
  std::vector<FactorPtr> factors;  // sorted
};

struct Polynomial {
  std::vector<Monomial> terms;  // the highest degree first
  int64_t least = 0;
};

Dim size_of(FactorPtr count);
/// A count that is nothing but its number and its range.
Dim numbered_count(int64_t id, int64_t least, int64_t bound);

Dim smaller(const Dim& a, const Dim& b);
Dim larger(const Dim& a, const Dim& b);
/// `a / b`, if that is a polynomial with whole coefficients.
std::optional<Dim> exact_quotient(const Dim& a, const Dim& b);
/// Rounded down. Unless it is exact, `a` must be known not to be negative, and `b` to be positive.
Dim quotient(const Dim& a, const Dim& b);
inline bool known_at_most(const Dim& a, const Dim& b) { return (b - a).least() >= 0; }

/// The size with each count replaced.
Dim substituted(const Dim& size, const std::function<Dim(const FactorPtr&)>& replacement);
/// Visits each count in the size, perhaps more than once.
void for_each_count(const Dim& size, const std::function<void(const FactorPtr&)>& visit);
void add_to_hash(Hash& hash, const Dim& size);

/// `count` equals `value`, an open size that does not mention it.
struct Solution {
  FactorPtr count;
  Dim value;
};

/// What follows from `a` being equal to `b`, if one count can be told from the others.
std::optional<Solution> solve(const Dim& a, const Dim& b);

/// While this holds a pair, the thread writes to it the open sizes that it compares and does not
/// find equal. After a lowering has declined, the last are the likely reason.
std::optional<std::pair<Dim, Dim>>& last_unequal_sizes();

/// Such as "3" or "<=80".
std::string describe(const Dim& size);

}  // namespace lazuli::hlo
