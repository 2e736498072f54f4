#include "hlo/padded.h"

#include <algorithm>
#include <set>
#include <sstream>

namespace lazuli::hlo {
namespace {

struct ProgramCount final : Factor {
  Value value;
};

/// Whether no real element of the result depends on padding. Windows and `top_k` qualify because
/// they ask for fixed sizes along the axes that they work on.
bool keeps_padding_apart(std::string_view opcode) {
  static const auto opcodes = [] {
    std::istringstream names(
        "abs add and atan2 bitcast_convert broadcast_in_dim cbrt ceil clamp compare complex "
        "convert cosine count_leading_zeros divide exponential exponential_minus_one floor if imag "
        "iota is_finite log log_plus_one logistic maximum minimum multiply negate not "
        "optimization_barrier or popcnt power real reduce_precision reduce_window remainder "
        "round_nearest_afz round_nearest_even rsqrt select shift_left shift_right_arithmetic "
        "shift_right_logical sign sine sqrt subtract tan tanh transpose while xor");
    std::set<std::string, std::less<>> all{text(opcode::argument), text(opcode::result),
                                           text(opcode::relabel)};
    for (std::string name; names >> name;) all.insert("stablehlo." + name);
    return all;
  }();
  return opcodes.contains(opcode) || (opcode.starts_with("chlo.") && opcode != "chlo.ragged_dot");
}

Value factor_value(const Factor& factor) {
  if (factor.kind == Factor::Kind::count) return dynamic_cast<const ProgramCount&>(factor).value;
  const Value a = size_value(factor.a, DType::s64);
  const Value b = size_value(factor.b, DType::s64);
  if (factor.kind == Factor::Kind::quotient) return a / b;
  return factor.kind == Factor::Kind::minimum ? minimum(a, b) : maximum(a, b);
}

/// At the bounds of `shape`: whether each place lies within the real size along all of `axes`.
/// Undefined if none of them is open.
Value is_real(const Shape& shape, const Ints& axes) {
  Value real;
  for (const int64_t axis : axes) {
    if (!shape.at(axis).is_open()) continue;
    const Value line = iota({shape[axis].bound()}, 0) < size_value(shape[axis], DType::s64);
    const Value inside = broadcast_in_dim(line, shape_of(bounds(shape)), {axis});
    real = real.defined() ? real & inside : inside;
  }
  return real;
}

Values each_at_bounds(Values arrays) {
  for (Value& array : arrays) array = at_bounds(array);
  return arrays;
}

Values each_resized(Values arrays, const Shape& shape) {
  for (Value& array : arrays) array = resized(array, shape);
  return arrays;
}

const Shape& shared_shape(const Values& arrays) {
  for (const Value& each : arrays)
    require(each.shape() == arrays[0].shape(), "arrays of one shape");
  return arrays[0].shape();
}

Shape broadcast_shape(const Values& indices) {
  Shape shape;
  for (const Value& index : indices) {
    require(is_integer(index.dtype()), "integer indices");
    shape = broadcast_shapes(shape, index.shape());
  }
  return shape;
}

}  // namespace

bool is_open(const Values& arrays) {
  return std::ranges::any_of(arrays, [](Value x) { return is_open(x); });
}

Value masked(Value x, const Ints& axes, const Term& filler) {
  const Value real = is_real(x.shape(), axes);
  return real.defined() ? select(real, at_bounds(x), filler) : at_bounds(x);
}

Dim counted_by(Value value, int64_t id, int64_t least, int64_t bound) {
  auto count = std::make_shared<ProgramCount>();
  count->value = value;
  count->id = id;
  count->least = least;
  count->bound = bound;
  return size_of(std::move(count));
}

Value weak_size(const Dim& size) {
  if (!size.is_open()) return weak_constant(size.fixed());
  return emit({.opcode = opcode::relabel,
               .operands = {size_value(size, DType::s64)},
               .types = {{DType::s64, {}}},
               .weak = true})[0];
}

void padded::require_rule(const Instruction& instruction) {
  const auto is_open_type = [](const Type& type) { return is_open(type.shape); };
  if ((is_open(instruction.operands) || std::ranges::any_of(instruction.types, is_open_type)) &&
      instruction.expand == nullptr && !keeps_padding_apart(instruction.opcode)) {
    throw NeedsFixedSize();
  }
}

Value padded::size_value(const Dim& size) {
  Value total;
  for (const Monomial& term : size.polynomial()->terms) {
    Value part = constant(term.coefficient, DType::s64);
    for (const FactorPtr& factor : term.factors) {
      part = part.is_constant(1) ? factor_value(*factor) : part * factor_value(*factor);
    }
    total = total.defined() ? total + part : part;
  }
  return total;
}

Value padded::slice(Value x, const Ints& starts, const Shape& lengths, const Ints& steps) {
  if (lengths == x.shape() && std::ranges::count(starts, 0) == x.rank() && product(steps) == 1) {
    return x;
  }
  return resized(hlo::slice(at_bounds(x), starts, shape_of(bounds(lengths)), steps), lengths);
}

Value padded::pad(Value x, const Term& filler, const Ints& low, const Ints& high,
                  const Ints& interior) {
  Shape shape = x.shape();
  Ints extended;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (low.at(axis) == 0 && high.at(axis) == 0 && interior[axis] == 0) continue;
    if (interior[axis] > 0)
      shape[axis] = shape[axis] + std::max(x.size(axis) - 1, 0L) * interior[axis];
    shape[axis] = shape[axis] + (low[axis] + high[axis]);
    if (shape[axis].is_open() && shape[axis].least() < 0) throw NeedsFixedSize();
    if (high[axis] > 0) extended.push_back(axis);
  }
  const Term typed = filler.value.defined() ? Term(cast(filler.value, x.dtype())) : filler;
  return resized(hlo::pad(masked(x, extended, typed), typed, low, high, interior), shape);
}

// Each part is written where the real elements before it end, and so over their padding.
Value padded::concat(const Values& parts, int64_t axis, const Dim& length) {
  const Shape shape = with_dim(parts[0].shape(), axis, length);
  Value whole = hlo::concat(each_at_bounds(parts), axis);
  Values corner(whole.rank(), constant(0, DType::s64));
  Dim start = 0;
  for (const Value& part : parts) {
    if (start.is_open()) {
      corner[axis] = size_value(start);
      whole = dynamic_update_slice(whole, at_bounds(part), corner);
    }
    start = start + part.dim(axis);
  }
  return resized(whole, shape);
}

Value padded::reverse(Value x, const Ints& axes) {
  Value turned = at_bounds(x);
  for (const int64_t axis : axes) {
    const Dim size = x.dim(axis);
    if (size.is_open()) {
      const Value sources = size_value(size - 1) - iota({size.bound()}, 0);
      turned = move_axis(hlo::gather(turned, {axis}, {sources}), 0, axis);
    } else {
      turned = hlo::reverse(turned, {axis});
    }
  }
  return resized(turned, x.shape());
}

Value padded::gather(Value x, const Ints& axes, Values indices) {
  const Shape shape = joined(broadcast_shape(indices), pick(x.shape(), other_axes(x.rank(), axes)));
  for (size_t i = 0; i < axes.size(); ++i) {
    indices[i] = at_bounds(indices[i]);
    const Dim size = x.dim(axes[i]);
    if (size.is_open()) indices[i] = minimum(cast(indices[i], DType::s64), size_value(size - 1));
  }
  return resized(hlo::gather(at_bounds(x), axes, indices), shape);
}

Value padded::scatter(Value x, const Ints& axes, Values indices, Value updates,
                      const Combiner& combine) {
  const Shape places = broadcast_shape(indices);
  updates = broadcast_to(cast(updates, x.dtype()),
                         joined(places, pick(x.shape(), other_axes(x.rank(), axes))));
  indices[0] =
      masked(broadcast_to(cast(indices[0], DType::s64), places), range(std::ssize(places)), -1);
  return resized(
      hlo::scatter(at_bounds(x), axes, each_at_bounds(indices), at_bounds(updates), combine),
      x.shape());
}

Values padded::reduce(Values arrays, const Values& identities, const Ints& axes,
                      const TupleCombiner& combine) {
  const Shape shape = pick(shared_shape(arrays), other_axes(arrays[0].rank(), axes));
  for (size_t i = 0; i < arrays.size(); ++i) arrays[i] = masked(arrays[i], axes, identities[i]);
  return each_resized(hlo::reduce(arrays, identities, axes, combine), shape);
}

Values padded::scan(const Values& arrays, int64_t axis, const TupleCombiner& combine) {
  return each_resized(hlo::scan(each_at_bounds(arrays), axis, combine), shared_shape(arrays));
}

Value padded::cumsum(Value x, int64_t axis) {
  return resized(hlo::cumsum(masked(x, {axis}, 0), axis), x.shape());
}

Values padded::sort(const Values& arrays, int64_t axis,
                    const std::function<Value(const Values&, const Values&)>& before) {
  const Shape& shape = shared_shape(arrays);
  const Value real = is_real(shape, {axis});
  if (!real.defined()) return each_resized(hlo::sort(each_at_bounds(arrays), axis, before), shape);
  Values sorted = hlo::sort(joined(each_at_bounds(arrays), {real}), axis, [&](Values a, Values b) {
    const Value first_is_real = a.back();
    const Value second_is_real = b.back();
    a.pop_back();
    b.pop_back();
    return first_is_real & (~second_is_real | before(a, b));
  });
  sorted.pop_back();
  return each_resized(sorted, shape);
}

// Both sides are masked, since 0 times NaN is NaN.
Value padded::dot(Value a, Value b, const DotAxes& axes, std::optional<DType> dtype,
                  const Shape& shape) {
  return resized(
      hlo::dot(masked(a, axes.a_contracting, 0), masked(b, axes.b_contracting, 0), axes, dtype),
      shape);
}

}  // namespace lazuli::hlo
