#include "cpu/recipes/writer.h"

#include <algorithm>

#include "cpu/calls.h"
#include "cpu/kernels/routines.h"
#include "cpu/placement.h"
#include "cpu/recipes/operations.h"
#include "hlo/contraction.h"
#include "hlo/indexing.h"
#include "hlo/layers/convolution.h"
#include "hlo/layers/rows.h"

namespace lazuli::cpu {
namespace {

bool is_scalar(const Instruction& source) {
  return source.opcode == opcode::number ||
         (source.opcode == opcode::constant && source.elements.size() == 1);
}

bool is_reduction(const Instruction& source) {
  return source.opcode == "stablehlo.reduce" || source.as<Sum>() != nullptr ||
         source.as<Extreme>() != nullptr;
}

bool is_flat(const Recipe::Step& step) {
  using Access = kernels::Loop::Access;
  const auto* loop = std::get_if<kernels::Loop>(&step);
  if (loop == nullptr || loop->rank > 1) return false;
  const auto is_scalar = [](const Access& access) { return access.place == 0; };
  if (std::ranges::any_of(loop->stores, is_scalar)) {
    return loop->count == 1 && std::ranges::all_of(loop->loads, is_scalar) &&
           std::ranges::all_of(loop->stores, is_scalar);
  }
  const auto is_strided = [](const Access& access) { return access.kind == Access::Kind::strided; };
  return std::ranges::none_of(loop->loads, is_strided) &&
         std::ranges::none_of(loop->stores, is_strided);
}

bool is_faster_in_pytorch(Value a, int64_t rows) {
  return a.dtype() == DType::bf16 && rows > 4 && kernels::has_bf16_products();
}

Values replacement_of_product(const Instruction& source, const Product& how) {
  constexpr int64_t most_terms = 1 << 14;  // a longer sum would lose digits
  const Value a = source.operands[0];
  const Value b = source.operands[1];
  const auto [batch, rows, columns, depth] = how.axes.sizes(a, b);
  require(depth <= most_terms && !is_faster_in_pytorch(a, rows), "a product that suits ours");
  if (suits_kernels({a, b}) || (a.dtype() == DType::s8 && how.dtype == DType::s32))
    return by_product_kernel(source, /*even_small=*/true);
  require(batch * rows * columns * depth <= RecipeWriter::small, "a small product");
  return {how.as_sum(a, b)};
}

Values replacement_of(const Instruction& source) {
  if (const auto* how = source.as<Product>()) return replacement_of_product(source, *how);
  const Value x = source.operands[0];
  require(source.as<Convolve>() == nullptr || !is_faster_in_pytorch(x, x.count().bound()),
          "a convolution that suits ours");
  Values results = by_layer_kernel(source);
  if (!results.empty()) return results;
  const bool is_along_rows = source.as<Softmax>() != nullptr || source.as<LayerNorm>() != nullptr;
  require(is_along_rows && x.count().bound() <= RecipeWriter::small, "a composite with a kernel");
  return source.expand(source);
}

}  // namespace

bool may_have_recipe(Value x, std::vector<bool>& seen) {
  const Instruction& source = x.instruction();
  if (std::ssize(seen) <= source.id) seen.resize(source.id + 1);
  if (seen[source.id]) return true;
  seen[source.id] = true;
  if (x.empty() || is_complex(x.dtype())) return false;
  if (source.opcode == opcode::argument || is_scalar(source)) return true;
  if (source.as<Product>() != nullptr) {  // its kernel reads int8s as they lie
    const Value bytes = bytes_behind(source.operands[1]);
    if (bytes.defined())
      return may_have_recipe(source.operands[0], seen) && may_have_recipe(bytes, seen);
  }
  bool is_known = is_view(source);
  if (!is_known && source.is_elementwise) {
    is_known = function_for(source) != nullptr;
  } else if (const auto* indexing = source.as<Indexing>()) {
    is_known = indexing->axes == Ints{0};
  } else if (!is_known) {
    is_known = source.opcode == opcode::result || source.opcode == "stablehlo.concatenate" ||
               source.opcode == "stablehlo.reduce" ||
               (source.expand != nullptr && source.as<Sort>() == nullptr &&
                source.as<RunningTotal>() == nullptr);
  }
  return is_known && std::ranges::all_of(source.operands, [&](Value operand) {
           return may_have_recipe(operand, seen);
         });
}

RecipeWriter::Note& RecipeWriter::note(const Instruction& instruction) {
  if (std::ssize(notes_) <= instruction.id) notes_.resize(instruction.id + 1);
  return notes_[instruction.id];
}

Value RecipeWriter::resolved(Value x) {
  const bool is_part = x.instruction().opcode == opcode::result;
  const Instruction& whole = (is_part ? x.instruction().operands[0] : x).instruction();
  if (whole.expand == nullptr || is_reduction(whole)) return x;
  Values& replacement = note(whole).replacement;
  if (replacement.empty()) replacement = replacement_of(whole);
  return resolved(replacement[is_part ? x.instruction().index : 0]);
}

RecipeWriter::Goal RecipeWriter::peeled(Goal goal) {
  goal.value = resolved(goal.value);
  const Instruction& source = goal.value.instruction();
  if (source.opcode == "stablehlo.transpose")
    return peeled({source.operands[0], goal.to.transposed(inverse(source.ints("permutation")))});
  if (source.opcode != "stablehlo.reshape") return goal;
  std::optional<Array> to = goal.to.reshaped(bounds(source.operands[0].shape()));
  return to ? peeled({source.operands[0], std::move(*to)}) : goal;
}

Array RecipeWriter::temporary(const Type& type) {
  Array array = Array::dense(0, recipe_.workspace_bytes, type);
  const int64_t bytes = array.count() * byte_size(type.dtype);
  recipe_.workspace_bytes += kernels::round_up(bytes, 64);
  require(bytes > 0 && recipe_.workspace_bytes <= most_workspace_, "temporaries like the operands");
  return array;
}

Address RecipeWriter::read(const Array& array) const {
  require(array.place >= std::ssize(is_overwritten_) || !is_overwritten_[array.place],
          "an operand that is still there");
  return Address(array);
}

Address RecipeWriter::overwrite(const Array& array) {
  if (array.place > 0 && array.place < std::ssize(is_overwritten_))
    is_overwritten_[array.place] = true;
  return Address(array);
}

Array RecipeWriter::array_of(Value x) {
  x = resolved(x);
  const Instruction& source = x.instruction();
  Note& own = note(source);
  if (own.array) return *own.array;
  if (is_scalar(source)) {
    Array array = temporary(x.type());
    Recipe::Scalar& scalar = recipe_.scalars.emplace_back(array.offset, x.dtype());
    if (source.opcode == opcode::number) {
      scalar.number = source.index;
    } else {
      source.elements[0].store(x.dtype(), &scalar.bits);
    }
    return own.array.emplace(std::move(array));
  }
  if (is_view(source)) {
    std::optional<Array> view = view_of(array_of(source.operands[0]), source);
    if (!view) view = view_of(copy_of(source.operands[0]), source);
    if (!view) bug("a dense array cannot be reshaped");
    return own.array.emplace(std::move(*view));
  }
  if (source.opcode == opcode::result) {
    const auto made = call_results_.find(&source.operands[0].instruction());
    if (made != call_results_.end()) return made->second[source.index];
  }
  Array array = own.home ? *own.home : temporary(x.type());
  compute({x, array});
  return own.array.emplace(std::move(array));
}

Array RecipeWriter::copy_of(Value x) {
  Array copy = temporary(x.type());
  add_loop({{x, copy}});
  return copy;
}

Array RecipeWriter::dense_array_of(Value x) {
  Array array = array_of(x);
  if (array.is_dense()) return array;
  std::optional<Array>& dense = note(resolved(x)).dense;
  return dense ? *dense : dense.emplace(copy_of(x));
}

void RecipeWriter::compute(const Goal& goal) {
  const Instruction& source = goal.value.instruction();
  if (source.is_elementwise) return add_loop({goal});
  if (source.opcode == opcode::result)
    return add_call(source.operands[0].instruction(), goal.to, source.index);
  if (source.opcode == "stablehlo.custom_call") return add_call(source, goal.to, 0);
  if (source.opcode == "stablehlo.concatenate") return add_concatenation(source, goal.to);
  if (source.opcode == "stablehlo.gather") return add_gather(source, goal.to);
  if (source.opcode == "stablehlo.scatter") return add_scatter(source, goal.to);
  require(is_reduction(source), "an instruction that recipes know");
  add_reduction(source, goal.to);
}

Recipe RecipeWriter::write(const std::vector<Laid>& operands, const std::vector<Laid>& results,
                           const std::vector<Overwrite>& overwrites) {
  int64_t place = 0;
  const auto next_array = [&](const Laid& laid) {
    Array array{++place, 0, laid.value.dtype(), bounds(laid.value.shape()), laid.strides};
    int64_t extent = 1;
    for (size_t i = 0; i < array.sizes.size(); ++i)
      extent += (array.sizes[i] - 1) * array.strides[i];
    most_workspace_ += 3 * std::min(extent, array.count()) * byte_size(array.dtype);
    return array;
  };
  is_overwritten_.resize(1 + operands.size());
  for (const Laid& operand : operands) {
    if (!note(operand.value).array.emplace(next_array(operand)).is_dense())
      operand.value.instruction().meaning = Strewn{operand.strides};
  }
  std::vector<Goal> goals;
  for (const Laid& result : results) {
    if (!result.value.defined()) continue;
    const Goal& goal = goals.emplace_back(peeled({result.value, next_array(result)}));
    if (goal.to.is_dense()) note(goal.value).home = goal.to;
  }
  // A product can lie in the result until its bias has been added.
  if (goals.size() == 1 && overwrites.empty() && goals[0].to.is_dense() &&
      goals[0].value.instruction().is_elementwise) {
    const Value first = resolved(goals[0].value.instruction().operands[0]);
    if (first.instruction().as<KernelCall>() != nullptr && first.type() == goals[0].value.type())
      note(first).home = goals[0].to;
  }
  for (const Overwrite& write : overwrites) {
    const Goal& goal =
        goals.emplace_back(peeled({write.value, array_of(operands[write.operand].value)}));
    const bool is_scatter = goal.value.instruction().opcode == "stablehlo.scatter";
    if (is_scatter && goal.to.is_dense() && overwrites.size() == 1) note(goal.value).home = goal.to;
  }
  for (const std::vector<Goal>& group : grouped(goals)) {
    const Goal& goal = group[0];
    if (is_computed_in_loops(goal.value) || group.size() > 1 ||
        !array_of(goal.value).coincides_with(goal.to)) {
      add_loop(group);
    }
  }
  recipe_.is_flat = std::ranges::all_of(recipe_.steps, is_flat);
  return std::move(recipe_);
}

std::shared_ptr<const Recipe> write_recipe(const std::vector<Laid>& operands,
                                           const std::vector<Laid>& results,
                                           const std::vector<Overwrite>& overwrites) {
  std::vector<bool> seen;
  const auto is_possible = [&](const auto& goal) {
    return !goal.value.defined() || may_have_recipe(goal.value, seen);
  };
  if (!kernels::available() || !std::ranges::all_of(results, is_possible) ||
      !std::ranges::all_of(overwrites, is_possible)) {
    return nullptr;
  }
  try {
    return std::make_shared<Recipe>(RecipeWriter().write(operands, results, overwrites));
  } catch (const Declined&) {
    return nullptr;
  }
}

}  // namespace lazuli::cpu
