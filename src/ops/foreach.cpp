// The `_foreach_*` ops that optimizers are written with: another op's lowering, for each item.
// device/foreach.cpp leaves the calls that do not suit to PyTorch's loop.
#include <algorithm>

#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

const Lowering& lowering_of(const std::string& name) {
  const auto found = std::ranges::find(all_lowerings(), name, &Lowering::name);
  if (found == all_lowerings().end()) bug(text("there is no lowering for ", name));
  return *found;
}

Argument item(const Tensors& list, size_t i, size_t count) {
  require(list.size() == count, "lists of one length");
  return {.tensor = list[i]};
}

Argument item(const Tensor& shared, size_t /*unused*/, size_t /*unused*/) {
  require(shared.rank() == 0, "one number for all");
  return {.tensor = shared};
}

/// `Rest` are the parameters after the first list: `Tensors` for a list, `Tensor` for one number.
template <class... Rest>
Lowering each(const std::string& name, const std::string& single) {
  return {"_foreach_" + name, [single](const Tensors& self, const Rest&... rest) {
            require(!self.empty(), "at least one tensor");
            const Lowering& lowering = lowering_of(single);
            Tensors results;
            for (size_t i = 0; i < self.size(); ++i) {
              std::vector<Argument> arguments{{.tensor = self[i]}, item(rest, i, self.size())...};
              if (arguments.size() < lowering.arity()) {
                arguments.push_back({.tensor = weak_constant(1)});  // alpha
              }
              results.push_back(lowering(arguments).at(0));
            }
            return results;
          }};
}

std::vector<Lowering> lowerings() {
  std::vector<Lowering> all{each<Tensors, Tensor>("lerp.Scalar", "lerp.Scalar")};
  for (const std::string name : {"abs", "neg", "reciprocal", "rsqrt", "sign", "sqrt"}) {
    all.push_back(each<>(name, name));
  }
  for (const std::string name : {"add", "sub", "mul", "div"}) {
    const bool has_alpha = name == "add" || name == "sub";
    all.push_back(each<Tensor>(name + ".Scalar", name + ".Scalar"));
    all.push_back(each<Tensors>(name + ".ScalarList", name + ".Scalar"));
    all.push_back(
        (has_alpha ? each<Tensors, Tensor> : each<Tensors>)(name + ".List", name + ".Tensor"));
    if (!has_alpha) all.push_back(each<Tensor>(name + ".Tensor", name + ".Tensor"));
  }
  for (const std::string name : {"addcmul", "addcdiv"}) {
    all.push_back(each<Tensors, Tensors, Tensor>(name + ".Scalar", name));
    all.push_back(each<Tensors, Tensors, Tensors>(name + ".ScalarList", name));
  }
  return all;
}

const Register registered(lowerings());

}  // namespace
}  // namespace lazuli::lower
