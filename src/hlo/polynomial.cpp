#include "hlo/polynomial.h"

#include <algorithm>
#include <compare>
#include <limits>

namespace lazuli::hlo {
namespace {

using Terms = std::vector<Monomial>;
using Kind = Factor::Kind;

int64_t checked_sum(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) throw NeedsFixedSize();
  return a;
}

int64_t checked_product(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) throw NeedsFixedSize();
  return a;
}

Terms terms_of(const Dim& size) {
  if (size.is_open()) return size.polynomial()->terms;
  return size.bound() == 0 ? Terms{} : Terms{{size.bound(), {}}};
}

std::strong_ordering order(const Dim& a, const Dim& b);

std::strong_ordering order_factors(const FactorPtr& x, const FactorPtr& y) {
  if (x->kind != y->kind) return x->kind <=> y->kind;
  if (x->kind == Kind::count) return x->id <=> y->id;
  const std::strong_ordering first = order(x->a, y->a);
  return std::is_neq(first) ? first : order(x->b, y->b);
}

bool factor_precedes(const FactorPtr& x, const FactorPtr& y) {
  return std::is_lt(order_factors(x, y));
}

/// Multiplying both terms by a third keeps this order, which long division relies on.
std::strong_ordering order_powers(const Monomial& x, const Monomial& y) {
  if (x.factors.size() != y.factors.size()) return y.factors.size() <=> x.factors.size();
  return std::lexicographical_compare_three_way(x.factors.begin(), x.factors.end(),
                                                y.factors.begin(), y.factors.end(), order_factors);
}

std::strong_ordering order(const Dim& a, const Dim& b) {
  if (a.is_open() != b.is_open()) return a.is_open() <=> b.is_open();
  if (a.polynomial() == b.polynomial()) return a.bound() <=> b.bound();
  const Terms& x = a.polynomial()->terms;
  const Terms& y = b.polynomial()->terms;
  return std::lexicographical_compare_three_way(
      x.begin(), x.end(), y.begin(), y.end(), [](const Monomial& p, const Monomial& q) {
        const std::strong_ordering powers = order_powers(p, q);
        return std::is_neq(powers) ? powers : p.coefficient <=> q.coefficient;
      });
}

Terms collected(Terms terms) {
  std::ranges::sort(
      terms, [](const Monomial& x, const Monomial& y) { return std::is_lt(order_powers(x, y)); });
  Terms sums;
  for (Monomial& term : terms) {
    if (!sums.empty() && std::is_eq(order_powers(sums.back(), term))) {
      sums.back().coefficient = checked_sum(sums.back().coefficient, term.coefficient);
    } else {
      sums.push_back(std::move(term));
    }
  }
  std::erase_if(sums, [](const Monomial& term) { return term.coefficient == 0; });
  return sums;
}

Terms multiplied(const Terms& a, const Terms& b) {
  Terms terms;
  for (const Monomial& x : a) {
    for (const Monomial& y : b) {
      Monomial& term = terms.emplace_back(checked_product(x.coefficient, y.coefficient));
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), factor_precedes);
    }
  }
  return terms;
}

/// Measuring each factor from its least value lets terms cancel: (n - 1) * m is not negative if n
/// is at least 1, although n * m - m does not show it.
std::pair<int64_t, int64_t> range_of(const Terms& terms) {
  Terms shifted;
  for (const Monomial& term : terms) {
    Terms expanded{{term.coefficient, {}}};
    for (const FactorPtr& factor : term.factors) {
      expanded = collected(multiplied(expanded, {{1, {factor}}, {factor->least, {}}}));
    }
    std::ranges::move(expanded, std::back_inserter(shifted));
  }
  int64_t least = 0;
  int64_t most = 0;
  for (const Monomial& term : collected(std::move(shifted))) {
    int64_t reach = term.coefficient;
    for (const FactorPtr& factor : term.factors) {
      reach = checked_product(reach, factor->bound - factor->least);
    }
    if (reach < 0 || term.factors.empty()) least = checked_sum(least, reach);
    if (reach > 0 || term.factors.empty()) most = checked_sum(most, reach);
  }
  return {least, most};
}

Dim from_terms(Terms terms) {
  terms = collected(std::move(terms));
  const auto [least, most] = range_of(terms);
  if (least == most) return least;
  return {std::make_shared<const Polynomial>(Polynomial{std::move(terms), least}), most};
}

Dim function_of(Kind kind, const Dim& a, const Dim& b, int64_t least, int64_t bound) {
  if (least < 0) return function_of(kind, a - least, b - least, 0, bound - least) + least;
  const bool swaps = kind != Kind::quotient && std::is_lt(order(b, a));
  auto factor = std::make_shared<Factor>();
  factor->kind = kind;
  factor->least = least;
  factor->bound = bound;
  factor->a = swaps ? b : a;
  factor->b = swaps ? a : b;
  return size_of(std::move(factor));
}

Dim substituted(const FactorPtr& factor, const std::function<Dim(const FactorPtr&)>& replacement) {
  if (factor->kind == Kind::count) return replacement(factor);
  const Dim a = substituted(factor->a, replacement);
  const Dim b = substituted(factor->b, replacement);
  if (factor->kind == Kind::quotient) return quotient(larger(a, 0), larger(b, 1));
  return factor->kind == Kind::minimum ? smaller(a, b) : larger(a, b);
}

}  // namespace

Dim::Dim(std::shared_ptr<const Polynomial> open, int64_t bound)
    : bound_(bound), open_(std::move(open)) {}

// Not inline, as every lowering copies many of them.
Dim::Dim(const Dim&) = default;
Dim& Dim::operator=(const Dim&) = default;
Dim::~Dim() = default;

int64_t Dim::fixed() const {
  if (is_open()) throw NeedsFixedSize();
  return bound_;
}

int64_t Dim::least() const { return is_open() ? open_->least : bound_; }

bool operator==(const Dim& a, const Dim& b) {
  if (std::is_eq(order(a, b))) return true;
  if (a.is_open() && b.is_open() && last_unequal_sizes()) last_unequal_sizes().emplace(a, b);
  return false;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.is_open() && !b.is_open()) return a.bound_ + b.bound_;
  return from_terms(joined(terms_of(a), terms_of(b)));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.is_open() && !b.is_open()) return a.bound_ * b.bound_;
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return from_terms(multiplied(terms_of(a), terms_of(b)));
}

Dim size_of(FactorPtr count) { return from_terms({{1, {std::move(count)}}}); }

Dim numbered_count(int64_t id, int64_t least, int64_t bound) {
  auto count = std::make_shared<Factor>();
  count->id = id;
  count->least = least;
  count->bound = bound;
  return size_of(std::move(count));
}

Dim smaller(const Dim& a, const Dim& b) {
  if (a.bound() <= b.least() || b.bound() <= a.least()) return a.bound() <= b.least() ? a : b;
  if (known_at_most(a, b)) return a;
  if (known_at_most(b, a)) return b;
  return function_of(Kind::minimum, a, b, std::min(a.least(), b.least()),
                     std::min(a.bound(), b.bound()));
}

Dim larger(const Dim& a, const Dim& b) {
  if (a.bound() <= b.least() || b.bound() <= a.least()) return a.bound() <= b.least() ? b : a;
  if (known_at_most(a, b)) return b;
  if (known_at_most(b, a)) return a;
  return function_of(Kind::maximum, a, b, std::max(a.least(), b.least()),
                     std::max(a.bound(), b.bound()));
}

std::optional<Dim> exact_quotient(const Dim& a, const Dim& b) {
  const Terms divisor = terms_of(b);
  if (divisor.empty()) return std::nullopt;
  const Monomial& leader = divisor.front();
  Terms result;
  for (Terms rest = terms_of(a); !rest.empty();) {
    if (rest.front().coefficient % leader.coefficient != 0 ||
        !std::ranges::includes(rest.front().factors, leader.factors, factor_precedes)) {
      return std::nullopt;
    }
    Monomial& term = result.emplace_back(rest.front().coefficient / leader.coefficient);
    std::ranges::set_difference(rest.front().factors, leader.factors,
                                std::back_inserter(term.factors), factor_precedes);
    rest = collected(joined(rest, multiplied({{-term.coefficient, term.factors}}, divisor)));
  }
  return from_terms(std::move(result));
}

Dim quotient(const Dim& a, const Dim& b) {
  if (const std::optional<Dim> exact = exact_quotient(a, b)) return *exact;
  if (a.least() < 0 || b.least() < 1) throw NeedsFixedSize();
  return function_of(Kind::quotient, a, b, a.least() / b.bound(), a.bound() / b.least());
}

Dim substituted(const Dim& size, const std::function<Dim(const FactorPtr&)>& replacement) {
  if (!size.is_open()) return size;
  Dim total = 0;
  for (const Monomial& term : size.polynomial()->terms) {
    Dim part = term.coefficient;
    for (const FactorPtr& factor : term.factors) part = part * substituted(factor, replacement);
    total = total == 0 ? part : total + part;
  }
  return total;
}

void for_each_count(const Dim& size, const std::function<void(const FactorPtr&)>& visit) {
  if (!size.is_open()) return;
  for (const Monomial& term : size.polynomial()->terms) {
    for (const FactorPtr& factor : term.factors) {
      if (factor->kind == Kind::count) visit(factor);
      for_each_count(factor->a, visit);
      for_each_count(factor->b, visit);
    }
  }
}

void add_to_hash(Hash& hash, const Dim& size) {
  hash.add(Hash(size.is_open() ? size.polynomial()->terms.size() : 0, size.bound()));
  if (!size.is_open()) return;
  for (const Monomial& term : size.polynomial()->terms) {
    hash.add(Hash(term.factors.size(), term.coefficient));
    for (const FactorPtr& factor : term.factors) {
      hash.add(Hash(static_cast<uint64_t>(factor->kind), factor->id));
      hash.add(Hash(factor->least, factor->bound));
      add_to_hash(hash, factor->a);
      add_to_hash(hash, factor->b);
    }
  }
}

std::optional<Solution> solve(const Dim& a, const Dim& b) {
  const Dim difference = a - b;
  std::optional<Solution> best;
  for (const Monomial& term : terms_of(difference)) {
    if (term.factors.size() != 1 || term.factors[0]->kind != Kind::count) continue;
    const FactorPtr& count = term.factors[0];
    const std::optional<Dim> value =
        exact_quotient(size_of(count) * term.coefficient - difference, term.coefficient);
    if (!value || !value->is_open() || value->least() < 0) continue;
    bool is_circular = false;
    for_each_count(*value, [&](const FactorPtr& other) { is_circular |= other->id == count->id; });
    // The tighter bound stays.
    if (!is_circular && (!best || count->bound >= best->count->bound)) best = {count, *value};
  }
  return best;
}

std::optional<std::pair<Dim, Dim>>& last_unequal_sizes() {
  thread_local std::optional<std::pair<Dim, Dim>> sizes;
  return sizes;
}

std::string describe(const Dim& size) { return text(size.is_open() ? "<=" : "", size.bound()); }

}  // namespace lazuli::hlo
