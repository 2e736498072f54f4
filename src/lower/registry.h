// How a C++ function becomes the lowering of an ATen op.
//
// The function is also the op's shape rule: it runs once for each new signature, at the user's
// line, and again when a graph is compiled. Its parameters follow the schema's arguments (trailing
// ones may be left out), and their types say what is wanted:
//
//   Value, Tensor      a tensor, undefined for None; or a number that is an input of the program
//   Values, Tensors    a list of those
//   Literal, double    a number that is compiled in, so that another value means another program
//   int64_t, Ints      likewise; Dim and Shape for sizes that are only passed on
//   bool, DType, MemoryFormat, std::string, std::vector<double>, std::optional of any, Ignored
//
// It returns a Value or Tensor, or a list of them for several results. The in-place and `out=`
// forms are derived from the functional op. A lowering of an op that itself writes to arguments
// returns their new values after its other results.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "lower/tensor.h"

namespace lazuli::lower {

struct Ignored {};

/// One argument of a call. Only the member that fits the schema's type is set.
struct Argument {
  bool none = false;
  Tensor tensor;
  Tensors tensors;
  Literal literal;
  Shape sizes;  // a list of integers or booleans; one integer is also here
  std::vector<double> reals;
  std::string string;
  DType dtype{};
};

template <class T>
struct Unpack {
  static T from(const Argument& argument);
};

template <class T>
struct Unpack<std::optional<T>> {
  static std::optional<T> from(const Argument& argument) {
    return argument.none ? std::nullopt : std::optional(Unpack<T>::from(argument));
  }
};

template <class T>
inline constexpr bool is_input = std::is_base_of_v<Value, T>;
template <class T>
inline constexpr bool is_input<std::optional<T>> = is_input<T>;
template <class T>
inline constexpr bool is_input<std::vector<T>> = is_input<T>;

inline Tensors as_results(const Tensor& result) { return {result}; }
inline Tensors as_results(Tensors results) { return results; }
inline Tensors as_results(const Values& results) { return {results.begin(), results.end()}; }

struct Traits {
  /// Arguments that the op writes although its schema does not say so.
  Ints hidden_writes;
  /// The first argument gives only its shape and type, so writing to it needs no old value.
  bool ignores_self = false;
};

class Lowering {
 public:
  /// `name` is such as "add.Tensor" for ATen's ops, or "lazuli::uniform" for our own.
  template <class Function>
  Lowering(std::string name, Function function, Traits traits = {})
      : name_(std::move(name)), traits_(std::move(traits)) {
    bind(std::function(std::move(function)));
  }

  const std::string& name() const { return name_; }
  const Traits& traits() const { return traits_; }
  /// Whether a number given for argument `position` is an input of the program.
  bool takes_as_input(size_t position) const { return (inputs_ >> position & 1) != 0; }
  size_t arity() const { return arity_; }
  Tensors operator()(const std::vector<Argument>& arguments) const { return run_(arguments); }

 private:
  template <class Result, class... Parameters>
  void bind(std::function<Result(Parameters...)> function) {
    bind(std::move(function), std::index_sequence_for<Parameters...>());
  }

  template <class Result, class... Parameters, size_t... I>
  void bind(std::function<Result(Parameters...)> function, std::index_sequence<I...>) {
    arity_ = sizeof...(I);
    inputs_ = (uint64_t{0} | ... | (uint64_t{is_input<std::decay_t<Parameters>>} << I));
    run_ = [function = std::move(function)](const std::vector<Argument>& arguments) {
      return as_results(function(Unpack<std::decay_t<Parameters>>::from(arguments[I])...));
    };
  }

  std::string name_;
  Traits traits_;
  size_t arity_ = 0;
  uint64_t inputs_ = 0;
  std::function<Tensors(const std::vector<Argument>&)> run_;
};

/// Each file of lowerings ends with one of these.
struct Register {
  Register(std::initializer_list<Lowering> lowerings);
  /// For families, which are made by a loop over a table.
  explicit Register(const std::vector<Lowering>& lowerings);
};

const std::vector<Lowering>& all_lowerings();

}  // namespace lazuli::lower
