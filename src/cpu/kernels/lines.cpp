#include "cpu/kernels/lines.h"

#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

namespace lazuli::kernels {
namespace {

template <class Number, class Total, class Combine>
void scan_with(const Reduction& sizes, const Number* x, Number* result, const Team& team) {
  constexpr int64_t widest_block = 256;
  const auto [outer, length, inner] = sizes;
  const Split blocks = Split::at_most(inner, widest_block, 16);
  team.share(outer * blocks.count(), 32 * outer * length * inner, [&](int64_t task) {
    const Range columns = blocks[take_digit(task, blocks.count())];
    const Number* from = x + task * length * inner + columns.start;
    Number* to = result + (from - x);
    if (inner == 1) {
      Total total = to[0] = from[0];
      for (int64_t i = 1; i < length; ++i) to[i] = total = Combine()(total, from[i]);
      return;
    }
    std::array<Total, widest_block> totals;
    std::copy_n(from, columns.size, totals.begin());
    std::copy_n(from, columns.size, to);
    for (int64_t i = inner; i < length * inner; i += inner) {
      for (int64_t j = 0; j < columns.size; ++j)
        to[i + j] = totals[j] = Combine()(totals[j], from[i + j]);
    }
  });
}

template <class Number, class Total>
void scan_as(const Scan& how, const void* x, void* result, const Team& team) {
  (how.multiplies != 0
       ? scan_with<Number, Total, std::multiplies<Total>>
       : scan_with<Number, Total, std::plus<Total>>)(how.sizes, static_cast<const Number*>(x),
                                                     static_cast<Number*>(result), team);
}

/// An unsigned integer that sorts as the number does.
template <class Key, class Number>
Key key_of(Number number) {
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  const auto bits = std::bit_cast<Key>(number);
  if constexpr (std::is_floating_point_v<Number>) {
    const Key size = bits & ~sign;
    if (size > std::bit_cast<Key>(std::numeric_limits<Number>::infinity())) return ~Key{0};
    return bits == size ? sign + size : sign - size;
  }
  return bits ^ sign;
}

template <class Key>
using Entry = std::pair<Key, Key>;  // the key, and the position

/// Returns the one of the two arrays in which the entries end up.
template <class Key>
std::span<Entry<Key>> sort_entries(std::span<Entry<Key>> entries, std::span<Entry<Key>> spare) {
  if (entries.size() < 16 * sizeof(Key)) {
    std::ranges::sort(entries);
    return entries;
  }
  for (size_t shift = 0; shift < 8 * sizeof(Key); shift += 8) {
    const auto digit = [shift](const Entry<Key>& entry) { return entry.first >> shift & 255; };
    std::array<size_t, 256> places{};
    for (const Entry<Key>& entry : entries) ++places[digit(entry)];
    if (places[digit(entries[0])] == entries.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), size_t{0});
    for (const Entry<Key>& entry : entries) spare[places[digit(entry)]++] = entry;
    std::swap(entries, spare);
  }
  return entries;
}

template <class Number, class Key>
void sort_as(const Sort& how, const void* x, void* sorted, int64_t* positions, const Team& team) {
  const int64_t length = how.length;
  const Key flip = how.descending != 0 ? ~Key{0} : 0;
  const Split shares(how.rows, team.tasks_for(256 * how.rows * length));
  team.for_each(shares.count(), [&](int64_t share) {
    std::vector<Entry<Key>> entries(length);
    std::vector<Entry<Key>> spare(length);
    for (int64_t i = shares[share].start; i < shares[share].end(); ++i) {
      const Number* row = static_cast<const Number*>(x) + i * length;
      for (int64_t j = 0; j < length; ++j) entries[j] = {key_of<Key>(row[j]) ^ flip, j};
      int64_t place = i * length;
      for (const auto& [key, position] : sort_entries<Key>(entries, spare)) {
        static_cast<Number*>(sorted)[place] = row[position];
        positions[place++] = static_cast<int64_t>(position);
      }
    }
  });
}

}  // namespace

void scan(const Scan& how, const void* x, void* result, const Team& team) {
  if (how.element == Element::f32) return scan_as<float, double>(how, x, result, team);
  if (how.element == Element::f64) return scan_as<double, double>(how, x, result, team);
  scan_as<uint64_t, uint64_t>(how, x, result, team);  // which may wrap around
}

void sort(const Sort& how, const void* x, void* sorted, int64_t* positions, const Team& team) {
  if (how.element == Element::f32) return sort_as<float, uint32_t>(how, x, sorted, positions, team);
  if (how.element == Element::f64)
    return sort_as<double, uint64_t>(how, x, sorted, positions, team);
  sort_as<int64_t, uint64_t>(how, x, sorted, positions, team);
}

}  // namespace lazuli::kernels
