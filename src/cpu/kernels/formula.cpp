#include "cpu/kernels/formula.h"

#include <array>
#include <bit>
#include <cmath>
#include <vector>

#include "cpu/kernels/routines.h"

namespace lazuli::kernels {
namespace {

constexpr int64_t longest_piece = 1 << 15;

struct Piece {
  std::span<const Line> lines;
  Range elements;
};

bool is_binary(const Line& line) {
  return line.operation >= Line::add && line.operation <= Line::divide;
}

float compute(const Line& line, const float* numbers, const float* const* operands) {
  switch (line.operation) {
    case Line::element:
      return operands[line.a][line.b];
    case Line::constant:
      return std::bit_cast<float>(static_cast<uint32_t>(line.a));
    case Line::add:
      return numbers[line.a] + numbers[line.b];
    case Line::subtract:
      return numbers[line.a] - numbers[line.b];
    case Line::multiply:
      return numbers[line.a] * numbers[line.b];
    case Line::divide:
      return numbers[line.a] / numbers[line.b];
    case Line::negate:
      return -numbers[line.a];
    case Line::absolute:
      return std::fabs(numbers[line.a]);
    case Line::square_root:
      return std::sqrt(numbers[line.a]);
    case Line::less:
      return numbers[line.a] < numbers[line.b] ? 1 : 0;
    default:
      return numbers[numbers[line.a] != 0 ? line.b : line.c];
  }
}

/// `is_reversed` if the block holds the right operand.
Step::Action action_for(Line::Operation operation, bool is_reversed) {
  switch (operation) {
    case Line::add:
      return Step::add;
    case Line::subtract:
      return is_reversed ? Step::subtract_from : Step::subtract;
    case Line::multiply:
      return Step::multiply;
    case Line::divide:
      return is_reversed ? Step::divide_into : Step::divide;
    case Line::negate:
      return Step::negate;
    case Line::absolute:
      return Step::absolute;
    default:
      return Step::square_root;
  }
}

/// The steps of one piece. Its uniform lines are known by now, and so are its choices.
class Program {
 public:
  Program(const Piece& piece, const float* const* operands, float* const* results)
      : lines_(piece.lines) {
    const int64_t line_count = std::ssize(lines_);
    for (int64_t i = 0; i < line_count; ++i) {
      if (lines_[i].is_uniform != 0) numbers_[i] = compute(lines_[i], numbers_.data(), operands);
    }
    count_readers();
    for (int64_t i = 0; i < line_count; ++i) {
      if (readers_[i] == 0) continue;
      places_[i] = {Step::load, tiles_[i].data(), 0};
      if (lines_[i].is_uniform != 0) {
        tiles_[i].fill(numbers_[i]);
      } else if (lines_[i].operation == Line::array) {
        places_[i].data = const_cast<float*>(operands[lines_[i].a]) + piece.elements.start;
        places_[i].follows = -1;
        append(Step::prefetch, i);
      } else {
        add_arithmetic(i);
      }
    }
    // Last, as a result may lie where an operand does.
    for (int64_t i = line_count - 1; i >= 0; --i) {
      if (lines_[i].result < 0) continue;
      take(i);
      steps_[count_++] = {Step::store, results[lines_[i].result] + piece.elements.start, -1};
    }
  }

  void run(int64_t length) const { routines().run_steps(steps_.data(), count_, length); }

 private:
  static constexpr int64_t most_lines = Formula::most_lines;

  /// A choice reads only the line that it takes.
  int64_t first_operand(const Line& line) const {
    if (line.operation != Line::choose) return line.a;
    return numbers_[line.a] != 0 ? line.b : line.c;
  }

  void count_readers() {
    for (int64_t i = std::ssize(lines_) - 1; i >= 0; --i) {
      const Line& line = lines_[i];
      if (line.result >= 0) ++readers_[i];
      if (readers_[i] == 0 || line.is_uniform != 0 || line.operation == Line::array) continue;
      ++readers_[first_operand(line)];
      if (is_binary(line)) ++readers_[line.b];
    }
  }

  void append(Step::Action action, int64_t line) {
    (steps_[count_++] = places_[line]).action = action;
  }

  /// Brings a line's value into the block, for one of its readers.
  void take(int64_t line) {
    --readers_[line];
    if (held_ >= 0 && readers_[held_] > 0 && !is_saved_) append(Step::store, held_);
    if (held_ != line) append(Step::load, line);
    held_ = line;
    is_saved_ = true;
  }

  void add_arithmetic(int64_t i) {
    const Line& line = lines_[i];
    const bool is_reversed = is_binary(line) && line.b == held_;
    const int64_t other = !is_binary(line) ? i : is_reversed ? line.a : line.b;
    take(is_reversed ? line.b : first_operand(line));
    if (line.operation != Line::choose) append(action_for(line.operation, is_reversed), other);
    if (is_binary(line)) --readers_[other];
    held_ = i;
    is_saved_ = false;
  }

  // These three are written before they are read, and too large to clear for each piece.
  alignas(64) std::array<std::array<float, Step::longest_block>, most_lines> tiles_;
  std::array<Step, most_lines> places_;
  std::array<Step, 6 * most_lines> steps_;
  std::span<const Line> lines_;
  std::array<float, most_lines> numbers_{};
  std::array<int32_t, most_lines> readers_{};
  int64_t count_ = 0;
  int64_t held_ = -1;
  bool is_saved_ = false;
};

}  // namespace

void evaluate(std::span<const int64_t> plan, const float* const* operands, float* const* results,
              const Team& team) {
  std::vector<Piece> pieces;
  int64_t work = 0;
  for (const int64_t* next = plan.data(); next != plan.data() + plan.size();) {
    const auto& formula = *reinterpret_cast<const Formula*>(next);
    const std::span lines(reinterpret_cast<const Line*>(&formula + 1), formula.line_count);
    const Split split = Split::at_most(formula.length, longest_piece, Step::longest_block);
    for (int64_t i = 0; i < split.count(); ++i) pieces.push_back({lines, split[i]});
    work += formula.length * formula.line_count;
    next = reinterpret_cast<const int64_t*>(lines.data() + lines.size());
  }
  const auto run = [&](int64_t i) {
    Program(pieces[i], operands, results).run(pieces[i].elements.size);
  };
  if (team.tasks_for(work) > 1) return team.for_each(std::ssize(pieces), run);
  for (int64_t i = 0; i < std::ssize(pieces); ++i) run(i);
}

}  // namespace lazuli::kernels
