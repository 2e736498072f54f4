// Arrays with open sizes. XLA sees each such axis at its bound, with padding after the real
// elements. Padding may hold anything, NaN too, so the instructions that combine or move elements
// along an axis have a rule here: it masks the padding and applies the instruction at the bounds.
#pragma once

#include "hlo/contraction.h"
#include "hlo/polynomial.h"

namespace lazuli::hlo {

inline bool is_open(Value x) { return is_open(x.shape()); }
bool is_open(const Values& arrays);

/// The size that the s64 scalar `value` holds. Counts with one `id` have to be the same.
Dim counted_by(Value value, int64_t id, int64_t least, int64_t bound);
/// A size as an integer of Python's, which takes the type of whatever it is combined with.
Value weak_size(const Dim& size);

/// The array with its padding, under fixed sizes.
Value at_bounds(Value x);
/// The same, with `filler` for the padding along `axes`.
Value masked(Value x, const Ints& axes, const Term& filler);
/// Each element stays where it is. Axes are cut short, or go on with unspecified elements.
Value resized(Value x, const Shape& shape);
/// The elements of `x` in row-major order, as many as `shape` takes. If there are too few, the rest
/// is unspecified. A chain of these costs as much as its last link.
Value reflow(Value x, const Shape& shape);
/// The array that `reflow` made `x` from, or else `x`.
Value origin_of(Value x);

/// The rules. Each stands in for the function of its name, once that has checked its arguments.
namespace padded {

/// Throws NeedsFixedSize if the instruction has open sizes and might mix padding into elements.
void require_rule(const Instruction& instruction);

Value size_value(const Dim& size);
Value slice(Value x, const Ints& starts, const Shape& lengths, const Ints& steps);
Value pad(Value x, const Term& filler, const Ints& low, const Ints& high, const Ints& interior);
Value concat(const Values& parts, int64_t axis, const Dim& length);
Value reverse(Value x, const Ints& axes);
Value gather(Value x, const Ints& axes, Values indices);
Value scatter(Value x, const Ints& axes, Values indices, Value updates, const Combiner& combine);
Values reduce(Values arrays, const Values& identities, const Ints& axes,
              const TupleCombiner& combine);
Values scan(const Values& arrays, int64_t axis, const TupleCombiner& combine);
Value cumsum(Value x, int64_t axis);
Values sort(const Values& arrays, int64_t axis,
            const std::function<Value(const Values&, const Values&)>& before);
Value dot(Value a, Value b, const DotAxes& axes, std::optional<DType> dtype, const Shape& shape);

}  // namespace padded
}  // namespace lazuli::hlo
