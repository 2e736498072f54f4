#include "hlo/layers/windows.h"
#include <algorithm>
#include "hlo/composite.h"

namespace lazuli::hlo {

Value repeat_each(Value x, int64_t axis, int64_t times) {
  if (times == 1) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis + 1, times);
  return reshape(broadcast_in_dim(x, shape, other_axes(x.rank() + 1, {axis + 1})),
                 with_dim(x.shape(), axis, x.dim(axis) * times));
}

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit) {
  Ints index(sizes.size(), 0);
  for (int64_t left = product(sizes); left > 0; --left) {
    visit(index);
    for (int64_t i = std::ssize(sizes) - 1; i >= 0 && ++index[i] == sizes[i]; --i) index[i] = 0;
  }
}

Values window_taps(Value x, const Term& filler, int64_t axis, const Slide& slide) {
  x = pad_axis(x, filler, axis, slide.padding, std::max<int64_t>(slide.overhang(x.size(axis)), 0));
  Values taps;
  for (int64_t tap = 0; tap < slide.size; ++tap) {
    taps.push_back(narrow(x, axis, tap * slide.dilation, slide.positions, slide.stride));
  }
  return taps;
}

Values fold_windows(const Values& arrays, const Values& identities, int64_t axis,
                    const Slide& slide, FoldWindows::Combine combine) {
  arrays[0].size(axis);  // has to be fixed
  std::vector<Type> types = types_of(arrays);
  for (Type& type : types) type.shape[axis] = slide.positions;
  return composite(FoldWindows{axis, slide, combine}, joined(arrays, identities), std::move(types));
}

Values FoldWindows::expand(const Values& operands) const {
  const auto on_axis = [&](int64_t number, int64_t elsewhere) {
    Ints numbers(operands[0].rank(), elsewhere);
    numbers[axis] = number;
    return numbers;
  };
  const Window window{.sizes = on_axis(slide.size, 1),
                      .strides = on_axis(slide.stride, 1),
                      .low_padding = on_axis(slide.padding, 0),
                      .high_padding = on_axis(slide.overhang(operands[0].size(axis)), 0),
                      .dilations = on_axis(slide.dilation, 1)};
  const auto middle = operands.begin() + std::ssize(operands) / 2;
  return reduce_window({operands.begin(), middle}, {middle, operands.end()}, window, combine);
}

Values FoldWindows::unrolled(const Values& operands) const {
  const size_t count = operands.size() / 2;
  std::vector<Values> tuples(slide.size);
  for (size_t i = 0; i < count; ++i) {
    const Values taps = window_taps(operands[i], operands[count + i], axis, slide);
    for (int64_t tap = 0; tap < slide.size; ++tap) tuples[tap].push_back(taps[tap]);
  }
  Values folded = tuples[0];
  for (int64_t tap = 1; tap < slide.size; ++tap) folded = combine(folded, tuples[tap]);
  return folded;
}

}  // namespace lazuli::hlo
