// Loops and branches as single ops, whose bodies are published Functions. Each has a CPU kernel for
// the interpreter and a lowering. The operands are the bodies' parameters, one body after the
// other, and so are the numbers. All arrays are row-major, and no body writes to an operand.
#pragma once

#include <c10/core/Scalar.h>

#include "hlo/elementwise.h"
#include "trace/function.h"

namespace lazuli::device::control_flow {

using trace::Function;
using trace::published;

template <class T>
std::vector<T> part(const std::vector<T>& list, size_t first, size_t count) {
  TORCH_CHECK(first <= list.size() && count <= list.size() - first,
              "A captured function has too few operands.");
  return {list.begin() + first, list.begin() + first + count};
}

template <class T>
std::vector<T> chain(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A function with its share of an op's arguments, less the `carried` ones that come first.
template <class Array, class Number>
struct Bound {
  const Function& function;
  std::vector<Array> closure;
  std::vector<Number> numbers;
};

template <class Array, class Number>
auto share(int64_t first_id, int64_t second_id, const std::vector<Array>& operands,
           const std::vector<Number>& numbers, size_t carried) {
  const Function& first = published(first_id);
  const Function& second = published(second_id);
  const size_t split = first.parameters.size();
  return std::array<Bound<Array, Number>, 2>{
      {{first, part(operands, carried, split - carried), part(numbers, 0, first.keys.size())},
       {second, part(operands, split, second.parameters.size() - carried),
        part(numbers, first.keys.size(), second.keys.size())}}};
}

// Each round of a loop has random keys of its own. They are scrambled, so that round 1 of round 0
// differs from round 0 of round 1.
constexpr uint64_t scrambler = 0xbf58476d1ce4e5b9;

inline c10::Scalar key_of_round(const c10::Scalar& key, int64_t round) {
  const auto mixed =
      static_cast<int64_t>((static_cast<uint64_t>(key.toLong()) + round) * scrambler);
  return mixed ^ (mixed >> 32);
}

inline hlo::Value key_of_round(hlo::Value key, hlo::Value round) {
  const hlo::Value mixed = (cast(key, DType::s64) + round) * static_cast<int64_t>(scrambler);
  return mixed ^ (mixed >> 32);
}

template <class Number, class Round>
std::vector<Number> in_round(const Function& function, std::vector<Number> numbers, Round round) {
  for (size_t i = 0; i < std::min(numbers.size(), function.keys.size()); ++i) {
    if (function.keys[i] >= 0) numbers[i] = key_of_round(numbers[i], round);
  }
  return numbers;
}

}  // namespace lazuli::device::control_flow
