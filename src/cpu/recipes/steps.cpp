// The steps of a recipe that are no loops. Each writes to a dense array.
#include <algorithm>

#include "cpu/calls.h"
#include "cpu/kernels/indexed.h"
#include "cpu/kernels/reduction.h"
#include "cpu/recipes/operations.h"
#include "cpu/recipes/writer.h"
#include "hlo/indexing.h"
#include "hlo/reduction.h"

namespace lazuli::cpu {
namespace {

using kernels::Operation;
using kernels::Team;
using Places = Recipe::Places;

kernels::IndexedRows rows_of(const Instruction& source) {
  const Value table = source.operands[0];
  const auto* indexing = source.as<Indexing>();
  require(indexing != nullptr && indexing->axes == Ints{0}, "indices of rows");
  return {table.size(0), source.operands[1].count().bound(), table.count().bound() / table.size(0),
          byte_size(table.dtype())};
}

/// The axes that are reduced, and what combines two elements.
std::pair<Ints, kernels::ElementFunction> meaning_of(const Instruction& reduction) {
  const DType dtype = reduction.operands[0].dtype();
  require(reduction.types.size() == 1, "a reduction with one result");
  if (const auto* sum = reduction.as<Sum>())
    return {sum->axes, function_for(Operation::add, dtype)};
  if (const auto* extreme = reduction.as<Extreme>()) {
    const bool is_largest = extreme->end == End::largest;
    return {extreme->axes,
            function_for(is_largest ? Operation::maximum : Operation::minimum, dtype)};
  }
  return {reduction.ints("dimensions"), function_for(reduction.regions[0])};
}

}  // namespace

void RecipeWriter::add_call(const Instruction& call, const Array& to, int64_t index) {
  static constexpr size_t most_arrays = 16;
  const auto* how = call.as<KernelCall>();
  require(how != nullptr && how->kernel != nullptr &&
              call.operands.size() + call.types.size() <= most_arrays,
          "a kernel that recipes can call");
  std::vector<Array> operands;
  operands.reserve(call.operands.size());
  for (const Value operand : call.operands) operands.push_back(dense_array_of(operand));
  std::vector<Address> addresses;
  addresses.reserve(most_arrays);
  for (const Array& operand : operands) addresses.push_back(read(operand));
  std::vector<Array>& results = call_results_[&call];
  for (int64_t i = 0; i < std::ssize(call.types); ++i) {
    // `emit` puts an instruction's several results right behind it.
    const int64_t id = call.id + 1 + i;
    const std::optional<Array> home = i == index                ? to
                                      : id < std::ssize(notes_) ? notes_[id].home
                                                                : std::nullopt;
    addresses.emplace_back(results.emplace_back(home ? *home : temporary(call.types[i])));
  }
  recipe_.steps.emplace_back(
      [how = *how, addresses, count = operands.size()](Places places, const Team& team) {
        std::array<void*, most_arrays> arrays{};
        for (size_t i = 0; i < addresses.size(); ++i) arrays[i] = addresses[i].in(places);
        const std::span all(arrays.data(), addresses.size());
        how.kernel({how.plan, all.first(count), all.subspan(count), team});
      });
}

void RecipeWriter::add_reduction(const Instruction& reduction, const Array& to) {
  const std::pair meaning = meaning_of(reduction);
  const Ints& axes = meaning.first;
  require(meaning.second != nullptr, "a reduction that recipes know");
  const Value x = resolved(reduction.operands[0]);
  const Address result(to);
  const int64_t length = count_along(x, axes);
  const auto [first, last] = std::ranges::minmax(axes);
  const int64_t inner = count_along(x, range(last + 1, x.rank()));
  const bool suits_kernel = reduction.as<Sum>() != nullptr && x.dtype() == DType::f32 &&
                            length == count_along(x, range(first, last + 1)) &&
                            (inner == 1 ? length >= 16 : inner >= 4);
  const int64_t count = x.count().bound();
  if (count <= (suits_kernel ? small / 16 : small)) {
    const Array terms = copy_of(transpose(x, joined(axes, other_axes(x.rank(), axes))));
    recipe_.steps.emplace_back([how = kernels::Reduction{1, length, count / length},
                                combine = meaning.second, bytes = byte_size(x.dtype()),
                                from = Address(terms), result](Places places, const Team&) {
      kernels::fold(how, combine, bytes, from.in(places), result.in(places));
    });
    return;
  }
  require(suits_kernel, "a sum along neighbouring axes");
  const Instruction& source = x.instruction();
  const bool is_product = source.opcode == "stablehlo.multiply";
  const auto stored = [&](Value factor) {
    const bool is_there = !is_computed_in_loops(resolved(factor)) && array_of(factor).is_dense();
    // Beside a kernel, one more pass hardly counts.
    require(is_there || count <= 16 * small || !call_results_.empty(), "terms that lie in memory");
    return dense_array_of(factor);
  };
  const Array a = stored(is_product ? source.operands[0] : x);
  const Array b = is_product ? stored(source.operands[1]) : a;
  recipe_.steps.emplace_back([how = kernels::Reduction{count / length / inner, length, inner},
                              left = read(a), right = read(b), is_product,
                              result](Places places, const Team& team) {
    kernels::sum(how, {{left.in<float>(places)}, {is_product ? right.in<float>(places) : nullptr}},
                 result.in<float>(places), team);
  });
}

void RecipeWriter::add_gather(const Instruction& gather, const Array& to) {
  const kernels::IndexedRows how = rows_of(gather);
  const Value x = gather.operands[0];
  require(x.count().bound() <= std::max(small, to.count()) || array_of(x).is_dense(), "dense rows");
  const Array table = dense_array_of(x);
  const Array indices = dense_array_of(cast(gather.operands[1], DType::s64));
  recipe_.steps.emplace_back([how, from = read(table), at = read(indices), result = Address(to)](
                                 Places places, const Team& team) {
    gather_rows(how, from.in(places), at.in<int64_t>(places), result.in(places), team);
  });
}

void RecipeWriter::add_scatter(const Instruction& scatter, const Array& to) {
  kernels::IndexedRows how = rows_of(scatter);
  const Region& combiner = scatter.regions[0];
  if (&combiner.results[0].instruction() != &combiner.arguments[1].instruction()) {
    how.combine = function_for(combiner);
    require(how.combine != nullptr, "a combiner that recipes know");
  }
  const Value x = resolved(scatter.operands[0]);
  require(to.place != 0 || to.count() <= small || is_broadcast(x), "a table that is not copied");
  const Array indices = dense_array_of(cast(scatter.operands[1], DType::s64));
  const Array updates = dense_array_of(scatter.operands[2]);
  if (is_computed_in_loops(x) || !array_of(x).coincides_with(to)) add_loop({{x, to}});
  const Address table = overwrite(to);
  recipe_.steps.emplace_back(
      [how, from = read(updates), at = read(indices), table](Places places, const Team& team) {
        scatter_rows(how, from.in(places), at.in<int64_t>(places), table.in(places), team);
      });
}

void RecipeWriter::add_concatenation(const Instruction& whole, const Array& to) {
  const int64_t axis = whole.integer("dimension");
  Array part = to;
  for (const Value operand : whole.operands) {
    part.sizes[axis] = operand.size(axis);
    add_loop({peeled({operand, part})});
    part.offset += part.sizes[axis] * part.strides[axis] * byte_size(part.dtype);
  }
}

}  // namespace lazuli::cpu
