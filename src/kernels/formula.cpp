#include "kernels/formula.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

namespace lazuli::kernels {
namespace {

constexpr int64_t tile = 256;
constexpr int64_t longest_piece = 1 << 15;

struct Piece {
  std::span<const Line> lines;
  Range elements;
};

[[gnu::always_inline]] inline void compute(const Line& line, const float* const* values,
                                           float* __restrict out, int64_t count) {
  const float* a = values[line.a];
  const float* b = values[line.b];
  const float* c = values[line.c];
  const auto each = [&](auto value) __attribute__((always_inline)) {
    for (int64_t i = 0; i < count; ++i) out[i] = value(i);
  };
  switch (line.operation) {
    case Line::add:
      return each([&](int64_t i) { return a[i] + b[i]; });
    case Line::subtract:
      return each([&](int64_t i) { return a[i] - b[i]; });
    case Line::multiply:
      return each([&](int64_t i) { return a[i] * b[i]; });
    case Line::divide:
      return each([&](int64_t i) { return a[i] / b[i]; });
    case Line::negate:
      return each([&](int64_t i) { return -a[i]; });
    case Line::absolute:
      return each([&](int64_t i) { return std::fabs(a[i]); });
    case Line::square_root:
      return each([&](int64_t i) { return std::sqrt(a[i]); });
    case Line::less:
      return each([&](int64_t i) { return a[i] < b[i] ? 1.0F : 0.0F; });
    default:
      return each([&](int64_t i) {
        const float if_true = b[i];
        const float if_false = c[i];
        return a[i] != 0 ? if_true : if_false;
      });
  }
}

#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
[[gnu::target_clones("avx512f", "avx2", "default")]]
#endif
void evaluate_piece(const Piece& piece, const float* const* operands, float* const* results) {
  alignas(64) std::array<std::array<float, tile>, Formula::most_lines> tiles;
  std::array<const float*, Formula::most_lines> values{};
  for (int64_t start = piece.elements.start; start < piece.elements.end(); start += tile) {
    const int64_t count = std::min(tile, piece.elements.end() - start);
    for (size_t i = 0; i < piece.lines.size(); ++i) {
      const Line& line = piece.lines[i];
      if (line.is_uniform != 0 && start != piece.elements.start) continue;
      values[i] = line.operation == Line::array ? operands[line.a] + start : tiles[i].data();
      if (line.operation == Line::element) {
        std::fill_n(tiles[i].data(), count, operands[line.a][line.b]);
      } else if (line.operation == Line::constant) {
        std::fill_n(tiles[i].data(), count, std::bit_cast<float>(static_cast<uint32_t>(line.a)));
      } else if (line.operation != Line::array) {
        compute(line, values.data(), tiles[i].data(), count);
      } else {
        for (int64_t ahead = 0; ahead < tile; ahead += 16)
          __builtin_prefetch(values[i] + 2 * tile + ahead);
      }
    }
    for (size_t i = 0; i < piece.lines.size(); ++i) {
      const int64_t result = piece.lines[i].result;
      if (result >= 0) std::copy_n(tiles[i].data(), count, results[result] + start);
    }
  }
}

}  // namespace

void evaluate(std::span<const int64_t> plan, const float* const* operands, float* const* results,
              const Team& team) {
  std::vector<Piece> pieces;
  int64_t work = 0;
  for (const int64_t* next = plan.data(); next != plan.data() + plan.size();) {
    const auto& formula = *reinterpret_cast<const Formula*>(next);
    const std::span lines(reinterpret_cast<const Line*>(&formula + 1), formula.line_count);
    const Split split = Split::at_most(formula.length, longest_piece, tile);
    for (int64_t i = 0; i < split.count(); ++i) pieces.push_back({lines, split[i]});
    work += formula.length * formula.line_count;
    next = reinterpret_cast<const int64_t*>(lines.data() + lines.size());
  }
  const auto run = [&](int64_t i) { evaluate_piece(pieces[i], operands, results); };
  if (team.tasks_for(work) > 1) return team.for_each(std::ssize(pieces), run);
  for (int64_t i = 0; i < std::ssize(pieces); ++i) run(i);
}

}  // namespace lazuli::kernels
