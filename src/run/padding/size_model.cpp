#include "run/padding/size_model.h"

#include <algorithm>
#include <bit>
#include <map>

namespace lazuli::run {
namespace {

using hlo::Dim;
using hlo::Ints;

constexpr size_t most_counts = 4;
constexpr size_t most_formulas = 256;
constexpr int64_t near = 16;

/// The values that one integer has in the samples.
using Series = Ints;

struct Known {
  Series series;
  Dim formula;
};

template <class Combine>
Series zipped(Series a, const Series& b, Combine combine) {
  std::ranges::transform(a, b, a.begin(), combine);
  return a;
}

/// `c`, if `series` is `c * base` for a positive `c`.
std::optional<int64_t> factor_between(const Series& base, const Series& series) {
  const int64_t factor = base[0] == 0 ? 0 : series[0] / base[0];
  const auto fits = [&](int64_t a, int64_t b) { return b % factor == 0 && b / factor == a; };
  return factor > 0 && std::ranges::equal(base, series, fits) ? std::optional(factor)
                                                              : std::nullopt;
}

/// `d`, if `series` is `factor * base + d`.
std::optional<int64_t> shift_between(const Series& base, const Series& series, int64_t factor = 1) {
  const int64_t shift = series[0] - factor * base[0];
  const auto fits = [&](int64_t a, int64_t b) { return factor * a + shift == b; };
  return std::ranges::equal(base, series, fits) ? std::optional(shift) : std::nullopt;
}

/// Sizes are mostly products, and those are also the least likely to fit by chance.
std::optional<Dim> explain(const Series& series, const std::vector<Known>& known) {
  constexpr int64_t largest_factor = int64_t{1} << 31;
  for (const Known& a : known) {
    if (const auto factor = factor_between(a.series, series)) return a.formula * *factor;
  }
  for (const Known& a : known) {
    for (const Known& b : known) {
      if (std::ranges::max(a.series) >= largest_factor ||
          std::ranges::max(b.series) >= largest_factor)
        continue;
      if (const auto factor = factor_between(zipped(a.series, b.series, std::multiplies()), series))
        return a.formula * b.formula * *factor;
    }
  }
  for (const Known& a : known) {
    if (const auto shift = shift_between(a.series, series)) return a.formula + *shift;
  }
  for (const Known& a : known) {
    for (const Known& b : known) {
      if (zipped(a.series, b.series, std::plus()) == series) return a.formula + b.formula;
    }
    const int64_t step = a.series.back() - a.series[0];
    const int64_t factor = step == 0 ? 0 : (series.back() - series[0]) / step;
    const auto shift = factor > 0 ? shift_between(a.series, series, factor) : std::nullopt;
    if (shift && std::abs(*shift) <= near * factor) return a.formula * factor + *shift;
  }
  return std::nullopt;
}

}  // namespace

std::optional<SizeModel> SizeModel::fit(const std::vector<Ints>& samples) {
  SizeModel model;
  model.first_ = samples[0];
  model.roles_.assign(model.first_.size(), constant);
  std::map<Series, std::vector<size_t>> positions;  // from small to large
  Series series(samples.size());
  for (size_t position = 0; position < model.first_.size(); ++position) {
    std::ranges::transform(samples, series.begin(),
                           [&](const Ints& each) { return each[position]; });
    if (std::ranges::count(series, series[0]) < std::ssize(series))
      positions[series].push_back(position);
  }
  if (positions.empty() || positions.size() > most_formulas) return std::nullopt;
  std::vector<Known> known;
  std::vector<std::pair<Series, size_t>> commonest;  // for each count: its series, and a tally
  for (const auto& [values, places] : positions) {
    std::optional<Dim> formula = explain(values, known);
    if (!formula) {
      const int64_t least = std::min<int64_t>(std::ranges::min(values), 2);
      if (model.counts_.size() == most_counts || least < 0) return std::nullopt;
      formula = hlo::numbered_count(std::ssize(model.counts_), least, std::ranges::max(values));
      model.counts_.push_back({places[0], least});
      commonest.emplace_back(values, 0);
    }
    for (size_t i = 0; i < commonest.size(); ++i) {
      const std::optional<int64_t> shift = shift_between(commonest[i].first, values);
      if (!shift || *shift > near || places.size() <= commonest[i].second) continue;
      model.counts_[i].shift = *shift;
      commonest[i].second = places.size();
    }
    for (const size_t place : places) model.roles_[place] = static_cast<int32_t>(known.size());
    known.push_back({values, *formula});
    model.formulas_.push_back(*formula);
  }
  for (const Ints& sample : samples) {
    for (const int64_t integer : sample) model.hash_.add(integer);
  }
  return model;
}

hlo::Shape SizeModel::formulas_for(const hlo::Shape& counts) const {
  hlo::Shape formulas;
  for (const Dim& formula : formulas_) {
    formulas.push_back(
        substituted(formula, [&](const hlo::FactorPtr& count) { return counts[count->id]; }));
  }
  return formulas;
}

std::optional<Ints> SizeModel::counts_in(const Ints& integers) const {
  Ints counts;
  for (const Count& count : counts_) {
    if (integers[count.position] < count.least) return std::nullopt;
    counts.push_back(integers[count.position]);
  }
  const Ints values = hlo::fixed(formulas_for(hlo::shape_of(counts)));
  for (size_t i = 0; i < integers.size(); ++i) {
    if (integers[i] != (varies(i) ? values[roles_[i]] : first_[i])) return std::nullopt;
  }
  return counts;
}

Ints SizeModel::bounds_for(const Ints& counts, int64_t floor) const {
  Ints bounds;
  for (const Count& count : counts_) {
    // A count that can take only one value would be no open size.
    const int64_t size =
        std::max(std::max(counts[bounds.size()], count.least + 1) + count.shift, floor);
    bounds.push_back(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size))) -
                     count.shift);
  }
  return bounds;
}

hlo::Shape SizeModel::counts(const Ints& bounds) const {
  hlo::Shape open;
  for (const Count& count : counts_)
    open.push_back(hlo::numbered_count(std::ssize(open), count.least, bounds[open.size()]));
  return open;
}

hlo::Shape SizeModel::integers(const hlo::Shape& counts) const {
  const hlo::Shape formulas = formulas_for(counts);
  hlo::Shape all = hlo::shape_of(first_);
  for (size_t i = 0; i < all.size(); ++i) {
    if (varies(i)) all[i] = formulas[roles_[i]];
  }
  return all;
}

}  // namespace lazuli::run
