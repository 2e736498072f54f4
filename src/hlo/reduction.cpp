#include "hlo/reduction.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "hlo/composite.h"
#include "hlo/control.h"
#include "hlo/padded.h"

namespace lazuli::hlo {
namespace {

Region combining_region(const Values& identities, const TupleCombiner& combine) {
  const std::vector<Type> tuple = types_of(identities);
  return region(joined(tuple, tuple), [&](const Values& both) {
    const auto middle = both.begin() + std::ssize(tuple);
    return combine({both.begin(), middle}, {middle, both.end()});
  });
}

std::vector<Type> types_with_shape(const Values& arrays, const Shape& shape) {
  std::vector<Type> types;
  for (const Value& array : arrays) {
    require(array.shape() == arrays[0].shape(), "arrays of one shape");
    types.push_back({array.dtype(), shape});
  }
  return types;
}

Shape reduced_shape(Value x, const Ints& axes) {
  return pick(x.shape(), other_axes(x.rank(), axes));
}

template <class Op>
Value reduced_by(const Op& op, Value x, bool keep_dims) {
  if (op.axes.empty()) return x;
  const Value reduced = composite(op, {x}, {{x.dtype(), reduced_shape(x, op.axes)}})[0];
  return keep_dims ? restore_axes(reduced, op.axes) : reduced;
}

Value extreme(Value x, const Ints& axes, bool keep_dims, End end) {
  require(!is_complex(x.dtype()), "a type with an order");
  return reduced_by(Extreme{axes, end}, x, keep_dims);
}

}  // namespace

Values reduce(const Values& arrays, const Values& identities, const Ints& axes,
              const TupleCombiner& combine) {
  if (axes.empty()) return arrays;
  if (is_open(arrays)) return padded::reduce(arrays, identities, axes, combine);
  return emit({.opcode = "stablehlo.reduce",
               .operands = joined(arrays, identities),
               .types = types_with_shape(arrays, reduced_shape(arrays[0], axes)),
               .attributes = {{"dimensions", axes}},
               .regions = {combining_region(identities, combine)}});
}

Value reduce(Value x, Literal identity, const Ints& axes, bool keep_dims, const Combiner& combine) {
  const Value reduced =
      reduce({x}, {constant(identity, x.dtype())}, axes,
             [&](const Values& a, const Values& b) { return Values{combine(a[0], b[0])}; })[0];
  return keep_dims ? restore_axes(reduced, axes) : reduced;
}

Value restore_axes(Value reduced, const Ints& axes) {
  const int64_t rank = reduced.rank() + std::ssize(axes);
  const Ints kept = other_axes(rank, axes);
  Shape shape(rank, 1);
  for (int64_t i = 0; i < reduced.rank(); ++i) shape[kept[i]] = reduced.dim(i);
  return broadcast_in_dim(reduced, shape, kept);
}

Values Sum::expand(const Values& operands) const {
  return {reduce(operands[0], 0, axes, false, [](Value a, Value b) { return a + b; })};
}

Value sum(Value x, const Ints& axes, bool keep_dims) { return reduced_by(Sum{axes}, x, keep_dims); }

Value mean(Value x, const Ints& axes, bool keep_dims) {
  return sum(x, axes, keep_dims) / size_value(product(pick(x.shape(), axes)), x.dtype());
}

Value prod(Value x, const Ints& axes, bool keep_dims) {
  return reduce(x, 1, axes, keep_dims, [](Value a, Value b) { return a * b; });
}

Value max(Value x, const Ints& axes, bool keep_dims) {
  return extreme(x, axes, keep_dims, End::largest);
}

Value min(Value x, const Ints& axes, bool keep_dims) {
  return extreme(x, axes, keep_dims, End::smallest);
}

Value sorts_before(Value a, Value b) {
  return is_floating(a.dtype()) ? ~(a >= b) & ~is_nan(a) : a < b;
}

Value beats(End end, Value a, Value b) {
  if (!is_floating(a.dtype())) return end == End::largest ? a > b : a < b;
  return ~(end == End::largest ? a <= b : a >= b) & ~is_nan(b);
}

Values Extreme::expand(const Values& operands) const {
  const Value x = operands[0];
  const Literal identity = end == End::largest ? lowest(x.dtype()) : highest(x.dtype());
  if (!with_position)
    return {reduce(x, identity, axes, false, end == End::largest ? maximum : minimum)};
  // One pass finds both: a search for an extreme found earlier could miss it, as XLA may compute
  // the elements twice and round them differently.
  return reduce({x, iota(x.shape(), axes[0])},
                {constant(identity, x.dtype()), constant(highest(DType::s64), DType::s64)}, axes,
                [&](const Values& a, const Values& b) {
                  const Value first =
                      beats(end, a[0], b[0]) | (~beats(end, b[0], a[0]) & (a[1] < b[1]));
                  return Values{select(first, a[0], b[0]), select(first, a[1], b[1])};
                });
}

Values extreme_and_position(Value x, int64_t axis, End end) {
  require(!is_complex(x.dtype()), "a type with an order");
  const Shape shape = reduced_shape(x, {axis});
  return composite(Extreme{{axis}, end, /*with_position=*/true}, {x},
                   {{x.dtype(), shape}, {DType::s64, shape}});
}

Value any(Value x, const Ints& axes, bool keep_dims) {
  return reduce(cast(x, DType::pred), false, axes, keep_dims,
                [](Value a, Value b) { return a | b; });
}

Value all(Value x, const Ints& axes, bool keep_dims) {
  return reduce(cast(x, DType::pred), true, axes, keep_dims,
                [](Value a, Value b) { return a & b; });
}

// Each round joins every element with the one that lies twice as far back as in the round before.
// That is more work than a tree of pairs, but one loop compiles in a fraction of the tree's time.
Values scan(const Values& arrays, int64_t axis, const TupleCombiner& combine) {
  if (is_open(arrays)) return padded::scan(arrays, axis, combine);
  const int64_t length = arrays[0].size(axis);
  if (length < 2 || arrays[0].empty()) return arrays;
  const auto rounds = std::bit_width(static_cast<uint64_t>(length - 1));
  return for_loop(rounds, arrays, [&](Value round, const Values& now) {
    const Value distance = 1 << round;
    Values starts(now[0].rank(), constant(0, DType::s64));
    starts[axis] = length - distance;
    Values earlier;
    for (const Value& array : now) {
      earlier.push_back(dynamic_slice(pad_axis(array, 0, axis, length, 0), starts, array.shape()));
    }
    const Value reaches = iota(now[0].shape(), axis) >= distance;
    Values next = combine(earlier, now);
    for (size_t i = 0; i < next.size(); ++i) next[i] = select(reaches, next[i], now[i]);
    return next;
  });
}

Value cumsum(Value x, int64_t axis) {
  if (is_open(x)) return padded::cumsum(x, axis);
  return x.dim(axis) == 1 ? x : composite(RunningTotal{axis}, {x}, {x.type()})[0];
}

Value cumprod(Value x, int64_t axis) {
  if (x.dim(axis) == 1) return x;
  return composite(RunningTotal{axis, /*multiplies=*/true}, {x}, {x.type()})[0];
}

Values RunningTotal::expand(const Values& operands) const {
  const Value x = operands[0];
  if (multiplies)
    return scan({x}, axis, [](const Values& a, const Values& b) { return Values{a[0] * b[0]}; });
  const auto add = [](const Values& a, const Values& b) { return Values{a[0] + b[0]}; };
  if (x.dim(axis).bound() <= 4096 || x.empty()) return scan({x}, axis, add);
  // XLA turns a window over the whole prefix into linear work, which repays compiling it.
  const Ints ones(x.rank(), 1);
  const Ints zeros(x.rank(), 0);
  Window prefix{ones, ones, zeros, zeros};
  prefix.sizes[axis] = x.size(axis);
  prefix.low_padding[axis] = x.size(axis) - 1;
  return reduce_window({x}, {constant(0, x.dtype())}, prefix, add);
}

Values sort(const Values& arrays, int64_t axis,
            const std::function<Value(const Values&, const Values&)>& before) {
  if (arrays[0].dim(axis) == 1 || arrays[0].empty()) return arrays;
  if (is_open(arrays)) return padded::sort(arrays, axis, before);
  std::vector<Type> scalars;
  for (const Value& array : arrays) scalars.insert(scalars.end(), 2, {array.dtype(), {}});
  Region comparator = region(scalars, [&](const Values& interleaved) {
    Values a;
    Values b;
    for (size_t i = 0; i < interleaved.size(); ++i) (i % 2 == 0 ? a : b).push_back(interleaved[i]);
    return Values{before(a, b)};
  });
  return emit({.opcode = "stablehlo.sort",
               .operands = arrays,
               .types = types_with_shape(arrays, arrays[0].shape()),
               .attributes = {{"dimension", axis}, {"is_stable", "true"}},
               .regions = {std::move(comparator)}});
}

Values Sort::expand(const Values& operands) const {
  const Value x = operands[0];
  return sort({x, iota(x.shape(), axis)}, axis, [&](const Values& a, const Values& b) {
    return descending ? sorts_before(b[0], a[0]) : sorts_before(a[0], b[0]);
  });
}

Values sorted_with_positions(Value x, int64_t axis, bool descending) {
  require(!is_complex(x.dtype()), "a type with an order");
  return composite(Sort{axis, descending}, {x}, {x.type(), {DType::s64, x.shape()}});
}

Values top_k(Value x, int64_t k) {
  require(is_floating(x.dtype()) && k >= 0 && k <= x.size(-1), "at least k floats");
  const Shape shape = with_dim(x.shape(), x.rank() - 1, k);
  if (product(shape) == 0) return {full(shape, 0, x.dtype()), full(shape, 0, DType::s32)};
  return emit({.opcode = "chlo.top_k",
               .operands = {x},
               .types = {{x.dtype(), shape}, {DType::s32, shape}},
               .attributes = {{"k", k}}});
}

Window Window::completed() const {
  Window window = *this;
  window.dilations.resize(sizes.size(), 1);
  window.input_dilations.resize(sizes.size(), 1);
  return window;
}

Dim Window::positions(size_t i, Dim input) const {
  const int64_t dilation = dilations.empty() ? 1 : dilations.at(i);
  const int64_t spread = input_dilations.empty() ? 1 : input_dilations.at(i);
  const int64_t padding = low_padding.at(i) + high_padding.at(i);
  require(sizes.at(i) > 0 && strides.at(i) > 0 && dilation > 0 && spread > 0, "a positive window");
  if (sizes[i] == 1 && strides[i] == 1 && spread == 1 && low_padding[i] == 0 && padding == 0) {
    return input;
  }
  const int64_t padded = (input == 0 ? 0 : (input.fixed() - 1) * spread + 1) + padding;
  const int64_t extent = (sizes[i] - 1) * dilation + 1;
  return padded < extent ? 0 : (padded - extent) / strides[i] + 1;
}

std::string Window::padding() const {
  std::vector<std::string> pairs;
  for (size_t i = 0; i < sizes.size(); ++i) {
    pairs.push_back(text('[', low_padding.at(i), ", ", high_padding.at(i), ']'));
  }
  return text("dense<[", pairs, "]> : tensor<", sizes.size(), "x2xi64>");
}

Values reduce_window(const Values& arrays, const Values& identities, const Window& window,
                     const TupleCombiner& combine) {
  const Window whole = window.completed();
  Shape shape = arrays[0].shape();
  require(whole.sizes.size() == shape.size(), "a window over every axis");
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = whole.positions(i, shape[i]);
  return emit({.opcode = "stablehlo.reduce_window",
               .operands = joined(arrays, identities),
               .types = types_with_shape(arrays, shape),
               .attributes = {{"window_dimensions", whole.sizes},
                              {"window_strides", whole.strides},
                              {"base_dilations", whole.input_dilations},
                              {"window_dilations", whole.dilations},
                              {"padding", whole.padding()}},
               .regions = {combining_region(identities, combine)}});
}

}  // namespace lazuli::hlo
