#include "lower/registry.h"

namespace lazuli::lower {
namespace {

std::vector<Lowering>& registry() {
  static std::vector<Lowering> lowerings;
  return lowerings;
}

const Argument& given(const Argument& argument) {
  require(!argument.none, "an argument that is not None");
  return argument;
}

const Literal& known(const Argument& argument) {
  fixed(argument.sizes);  // an open size cannot be compiled in
  return given(argument).literal;
}

}  // namespace

Register::Register(std::initializer_list<Lowering> lowerings) : Register(std::vector(lowerings)) {}

Register::Register(const std::vector<Lowering>& lowerings) {
  registry().insert(registry().end(), lowerings.begin(), lowerings.end());
}

const std::vector<Lowering>& all_lowerings() { return registry(); }

template <class T>
T Unpack<T>::from(const Argument& argument) {
  if constexpr (std::is_same_v<T, Ignored>) {
    return {};
  } else if constexpr (std::is_base_of_v<Value, T>) {
    return argument.tensor;
  } else if constexpr (is_input<T>) {
    return {argument.tensors.begin(), argument.tensors.end()};
  } else if constexpr (std::is_same_v<T, Literal>) {
    return known(argument);
  } else if constexpr (std::is_same_v<T, double>) {
    require(argument.literal.imag() == 0, "a real number");
    return known(argument).real();
  } else if constexpr (std::is_same_v<T, bool>) {
    return known(argument).truth();
  } else if constexpr (std::is_same_v<T, int64_t> || std::is_same_v<T, MemoryFormat>) {
    return static_cast<T>(Unpack<Dim>::from(argument).fixed());
  } else if constexpr (std::is_same_v<T, Dim>) {
    require(argument.sizes.size() == 1, "an integer");
    return argument.sizes[0];
  } else if constexpr (std::is_same_v<T, Shape>) {
    return given(argument).sizes;
  } else if constexpr (std::is_same_v<T, Ints>) {
    return fixed(given(argument).sizes);
  } else if constexpr (std::is_same_v<T, std::vector<double>>) {
    return given(argument).reals;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return given(argument).string;
  } else {
    return given(argument).dtype;
  }
}

template struct Unpack<Ignored>;
template struct Unpack<Value>;
template struct Unpack<Tensor>;
template struct Unpack<Values>;
template struct Unpack<Tensors>;
template struct Unpack<Literal>;
template struct Unpack<double>;
template struct Unpack<bool>;
template struct Unpack<int64_t>;
template struct Unpack<MemoryFormat>;
template struct Unpack<Dim>;
template struct Unpack<Shape>;
template struct Unpack<Ints>;
template struct Unpack<std::vector<double>>;
template struct Unpack<std::string>;
template struct Unpack<DType>;

}  // namespace lazuli::lower
