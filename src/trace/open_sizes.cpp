#include "trace/open_sizes.h"

#include <ATen/EmptyTensor.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "hlo/padded.h"
#include "trace/op.h"

namespace lazuli::trace {

using hlo::Dim;
using hlo::Shape;

namespace {

Dim in_terms_of(const Shape& counts, const Dim& size) {
  return substituted(size, [&](const hlo::FactorPtr& count) { return counts.at(count->id); });
}

Shape in_terms_of(const Shape& counts, Shape shape) {
  for (Dim& size : shape) size = in_terms_of(counts, size);
  return shape;
}

void give_real_view(Signature& signature, size_t index, const lower::OpenView& open,
                    int64_t& offset) {
  Signature::Operand& operand = signature.operands[index];
  lower::View& view = operand.view;
  view.sizes = hlo::fixed(open.sizes);
  view.strides = hlo::fixed(open.strides);
  offset += open.offset.fixed();
  const size_t reach =
      at::detail::computeStorageNbytes(view.sizes, view.strides, byte_size(view.dtype), offset);
  TORCH_CHECK(std::cmp_less_equal(reach, signature.inputs[operand.input]->bytes),
              "A tensor of size ", c10::IntArrayRef(view.sizes), " given to ", signature.op->name,
              " reaches beyond its storage.");
}

void give_real_integer(Signature& signature, Node& node, const OpenSizes::Integer& integer) {
  const auto hole = std::ranges::find_if(signature.holes, [&](const Hole& each) {
    return each.argument == integer.argument && each.item == integer.item;
  });
  c10::IValue& argument = signature.arguments[integer.argument];
  if (hole != signature.holes.end()) {
    node.numbers[hole->index] = integer.value.fixed();
  } else if (integer.item < 0) {
    argument = integer.value.fixed();
  } else {
    argument = argument.toList().copy();
    argument.toList().set(integer.item, integer.value.fixed());
  }
}

}  // namespace

Hash OpenSizes::hash() const {
  Hash hash;
  for (const std::optional<lower::OpenView>& each : views) {
    hash.add(static_cast<uint64_t>(each.has_value()));
    if (!each) continue;
    for (const Dim& size : each->sizes) add_to_hash(hash, size);
    for (const Dim& stride : each->strides) add_to_hash(hash, stride);
    add_to_hash(hash, each->offset);
  }
  for (const Integer& integer : integers) {
    hash.add(Hash(integer.argument, integer.item));
    add_to_hash(hash, integer.value);
  }
  return hash;
}

OpenSizes OpenSizes::with(const Shape& sizes) const {
  OpenSizes changed = *this;
  for (std::optional<lower::OpenView>& each : changed.views) {
    if (!each) continue;
    each = {in_terms_of(sizes, each->sizes), in_terms_of(sizes, each->strides),
            in_terms_of(sizes, each->offset)};
  }
  for (Integer& integer : changed.integers) integer.value = in_terms_of(sizes, integer.value);
  for (Shape& result : changed.results) result = in_terms_of(sizes, result);
  return changed;
}

OpenSizes OpenSizes::with_parameters(hlo::Builder& builder) const {
  Shape parameters;
  for (const Dim& count : counts) {
    parameters.push_back(counted_by(builder.parameter({DType::s64, {}}), std::ssize(parameters),
                                    count.least(), count.bound()));
  }
  return with(parameters);
}

void OpenSizes::fill_in(std::vector<lower::Argument>& arguments) const {
  for (const Integer& integer : integers) {
    lower::Argument& argument = arguments[integer.argument];
    if (integer.item < 0) {
      argument.sizes = {integer.value};
      argument.tensor = weak_size(integer.value);
    } else if (argument.sizes.size() == argument.tensors.size()) {
      argument.sizes[integer.item] = integer.value;
      argument.tensors[integer.item] = weak_size(integer.value);
    } else {
      throw hlo::NeedsFixedSize();  // a list of numbers of all kinds
    }
  }
}

void OpenSizes::keep_results(const lower::Tensors& lowered) {
  std::vector<Shape> shapes;
  for (const lower::Tensor& result : lowered) {
    shapes.push_back(result.defined() ? in_terms_of(counts, result.shape()) : Shape());
    if (result.defined()) require_modest(shapes.back(), byte_size(result.dtype()));
  }
  results = std::move(shapes);
}

void OpenSizes::assume_what_it_takes(const std::function<void()>& lower) {
  std::vector<std::pair<Dim, Dim>> needed;
  const auto stop_watching = c10::make_scope_exit([] { hlo::last_unequal_sizes().reset(); });
  while (true) {
    hlo::last_unequal_sizes().emplace(0, 0);
    try {
      lower();
      assumptions = std::move(needed);
      return;
    } catch (const Declined&) {
      const auto unequal = std::exchange(hlo::last_unequal_sizes(), std::nullopt);
      if (!unequal || !unequal->first.is_open()) throw;
      const auto& [a, b] = needed.emplace_back(in_terms_of(counts, unequal->first),
                                               in_terms_of(counts, unequal->second));
      const std::optional<hlo::Solution> solution = solve(a, b);
      if (!solution) throw;
      *this = with(with_dim(counts, solution->count->id, solution->value));
    }
  }
}

void require_modest(const Shape& shape, int64_t element_bytes) {
  constexpr int64_t most_bytes = int64_t{1} << 30;
  const Dim bytes = product(shape) * element_bytes;
  if (bytes.least() == 0 && bytes.bound() > most_bytes) throw hlo::NeedsFixedSize();
}

std::span<const CellPtr> count_cells(const Node& node) {
  const size_t count = node.signature->open ? node.signature->open->counts.size() : 0;
  return {node.inputs.end() - count, count};
}

std::optional<OpenSizes> open_sizes_in_program(const Node& node, const hlo::Values& inputs) {
  const OpenSizes* open = node.signature->open.get();
  if (open == nullptr) return std::nullopt;
  Shape counts;
  for (const Dim& count : open->counts) {
    const size_t input = inputs.size() - open->counts.size() + counts.size();
    counts.push_back(
        counted_by(inputs[input], node.inputs[input]->value, count.least(), count.bound()));
  }
  return open->with(counts);
}

void give_real_sizes(Node& node, const Ints& counts) {
  const OpenSizes real = node.signature->open->with(hlo::shape_of(counts));
  auto signature = c10::make_intrusive<Signature>(*node.signature);
  signature->open = nullptr;
  for (size_t i = 0; i < real.views.size(); ++i) {
    if (const lower::OpenView* view = real.view(i))
      give_real_view(*signature, i, *view, node.offsets[i]);
  }
  for (const OpenSizes::Integer& each : real.integers) give_real_integer(*signature, node, each);
  for (size_t i = 0; i < real.results.size(); ++i) {
    LayoutPtr& layout = signature->results[i];
    if (!layout) continue;
    const Ints sizes = hlo::fixed(real.results[i]);
    layout = c10::make_intrusive<Layout>(
        layout->dtype, sizes, lower::dense_strides(sizes, lower::memory_order(layout->strides)));
  }
  node.signature = std::move(signature);
}

Shape open_operand_shape(const Signature& signature, size_t operand) {
  const lower::OpenView* view = signature.open ? signature.open->view(operand) : nullptr;
  return view != nullptr ? view->sizes : Shape();
}

Shape open_result_shape(const Signature& signature, size_t result) {
  if (!signature.open) return {};
  if (result < signature.results.size()) return signature.open->results[result];
  const int32_t input = signature.writes[result - signature.results.size()].input;
  for (const int32_t index : signature.written_operands) {
    const Signature::Operand& operand = signature.operands[index];
    if (operand.input == input && operand.view.sizes == signature.inputs[input]->sizes) {
      return open_operand_shape(signature, index);
    }
  }
  return {};
}

std::string describe(c10::ScalarType dtype, const Shape& shape) {
  std::string out = describe(dtype, Ints());
  out.pop_back();
  for (const Dim& size : shape) out += text(&size == shape.data() ? "" : ",", describe(size));
  return out + ']';
}

}  // namespace lazuli::trace
