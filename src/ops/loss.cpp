// Losses and their gradients. The ones that are missing here are composites of other ops.
#include "ops/one_hot.h"
#include "ops/spatial.h"

namespace lazuli::lower {
namespace {

/// Numbered as at::Reduction.
enum class Reduction : uint8_t { none, mean, sum };

Reduction reduction_of(int64_t number) {
  require(number >= 0 && number <= 2, "a known reduction");
  return static_cast<Reduction>(number);
}

Value reduced(Value losses, int64_t reduction, DType dtype) {
  if (reduction_of(reduction) == Reduction::none) return cast(losses, dtype);
  const bool averages = reduction_of(reduction) == Reduction::mean;
  return cast((averages ? mean : sum)(losses, all_axes(losses), false), dtype);
}

/// The gradient of each of the losses, which have `shape`, given that of `reduced`'s result.
Value unreduced(Value grad, const Shape& shape, int64_t reduction, DType dtype) {
  grad = cast(grad, compute_type(dtype));
  if (reduction_of(reduction) == Reduction::mean) {
    grad = grad / size_value(product(shape), grad.dtype());
  }
  return broadcast_to(grad, shape);
}

Tensor reduced_like(Value losses, int64_t reduction, DType dtype, const Tensors& operands) {
  return like_operands(reduced(losses, reduction, dtype), operands);
}

// Losses of the difference between input and target.

Value difference(Value self, Value target) {
  const DType dtype = result_type({self, target});
  require(is_floating(self.dtype()) && is_floating(dtype), "floats");
  return widen(cast(self, dtype)) - widen(cast(target, dtype));
}

/// The input's gradient, where each loss has the derivative `slope`.
Value chained(Value grad, Value slope, Value self, int64_t reduction) {
  require(slope.shape() == self.shape() && is_floating(grad.dtype()), "the input's shape");
  return cast(unreduced(grad, self.shape(), reduction, slope.dtype()) * slope, self.dtype());
}

Tensor mse_loss(const Tensor& self, const Tensor& target, int64_t reduction) {
  const Value error = difference(self, target);
  return reduced_like(error * error, reduction, result_type({self, target}), {self, target});
}

Value mse_loss_backward(Value grad, Value self, Value target, int64_t reduction) {
  return chained(grad, 2 * difference(self, target), self, reduction);
}

Tensor smooth_l1_loss(const Tensor& self, const Tensor& target, int64_t reduction, Value beta) {
  require_number(beta, [](const Literal& number) { return number.real() >= 0; });
  const Value error = abs(difference(self, target));
  beta = cast(beta, error.dtype());
  const Value losses = select(error < beta, 0.5 * error * error / beta, error - 0.5 * beta);
  return reduced_like(losses, reduction, result_type({self, target}), {self, target});
}

Value smooth_l1_loss_backward(Value grad, Value self, Value target, int64_t reduction, Value beta) {
  const Value error = difference(self, target);
  beta = cast(beta, error.dtype());
  const Value slope = select(error <= -beta, -1, select(error >= beta, 1, error / beta));
  return chained(grad, slope, self, reduction);
}

Tensor huber_loss(const Tensor& self, const Tensor& target, int64_t reduction, Value delta) {
  require_number(delta, [](const Literal& number) { return number.real() > 0; });
  require(self.shape() == target.shape(), "a target of the input's shape");
  const Value error = abs(difference(self, target));
  delta = cast(delta, error.dtype());
  const Value losses = select(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta));
  return reduced_like(losses, reduction, self.dtype(), {self});
}

Value huber_loss_backward(Value grad, Value self, Value target, int64_t reduction, Value delta) {
  require(self.dtype() == target.dtype() && self.dtype() == grad.dtype(), "operands of one type");
  const Value error = difference(self, target);
  delta = cast(delta, error.dtype());
  return chained(grad, clamp(error, -delta, delta), self, reduction);
}

// Binary cross entropy.

Value weighted(Value x, Value weight) {
  if (!weight.defined()) return x;
  require(!is_complex(weight.dtype()), "a real weight");
  return x * broadcast_to(cast(weight, x.dtype()), x.shape());
}

Tensor binary_cross_entropy(const Tensor& self, Value target, Value weight, int64_t reduction) {
  require(is_floating(self.dtype()) && self.type() == target.type(), "a target like the input");
  const Value x = widen(self);
  const Value y = widen(target);
  check((x >= 0) & (x <= 1), Raises::runtime_error,
        "all elements of input should be between 0 and 1");
  check((y >= 0) & (y <= 1), Raises::runtime_error,
        "all elements of target should be between 0 and 1");
  constexpr int lowest_log = -100;
  const Value losses = (y - 1) * maximum(log1p(-x), lowest_log) - y * maximum(log(x), lowest_log);
  return reduced_like(weighted(losses, weight), reduction, self.dtype(), {self});
}

Tensor binary_cross_entropy_backward(Value grad, const Tensor& self, Value target, Value weight,
                                     int64_t reduction) {
  require(self.type() == target.type() && self.dtype() == grad.dtype(), "operands of one type");
  const Value x = widen(self);
  const Value slope = difference(self, target) / maximum((1 - x) * x, double{1e-12F});
  return preserving(chained(grad, weighted(slope, weight), self, reduction), self);
}

// Losses over classes.

/// The weight of each target's class.
Value class_weights(Value scores, Value classes, Value weight, Dim class_count) {
  if (!weight.defined()) return full(classes.shape(), 1, compute_type(scores.dtype()));
  require(weight.type() == Type{scores.dtype(), {class_count}}, "a weight for each class");
  return gather(widen(weight), {0}, {classes});
}

/// `scores[..., classes[...]]`.
Value picked(Value scores, Value classes) {
  Values indices;
  for (const int64_t axis : all_axes(classes)) indices.push_back(iota(classes.shape(), axis));
  return gather(scores, all_axes(scores), joined(indices, {classes}));
}

/// The arguments of a negative log-likelihood, with the classes along the last axis.
struct Likelihood {
  Likelihood(Value self, Value target, Value weight, int64_t ignore_index)
      : scores(self.rank() == 1 ? self : channels_last(self)), classes(cast(target, DType::s64)) {
    require(is_floating(self.dtype()), "floats");
    require(target.dtype() == DType::s64 || (target.dtype() == DType::u8 && self.rank() <= 2),
            "class indices");
    require(target.shape() == pick(scores.shape(), range(scores.rank() - 1)), "a target a sample");
    counts = ne(classes, ignore_index);
    check(~counts | ((classes >= 0) & (classes < scores.size(-1))), Raises::index_error,
          "Target {} is out of bounds.", {classes},
          {target, {.low = 0, .high = scores.size(-1) - 1, .also = ignore_index}});
    weights = select(counts, class_weights(self, classes, weight, scores.dim(-1)), 0);
  }

  Value scores, classes;
  Value counts;   // false for the ignored class
  Value weights;  // 0 for the ignored class
};

template <int64_t LeastRank, int64_t MostRank>
Values nll_loss(Value self, Value target, Value weight, int64_t reduction, int64_t ignore_index) {
  require(self.rank() >= LeastRank && self.rank() <= MostRank, "the op's rank");
  const DType dtype = self.dtype();
  const Likelihood terms(self, target, weight, ignore_index);
  const Value losses =
      select(terms.counts, -widen(picked(terms.scores, terms.classes)) * terms.weights, 0);
  if (reduction_of(reduction) == Reduction::none && self.rank() > 1) {
    return {cast(losses, dtype), constant(0, dtype)};
  }
  const Value total = sum(losses, all_axes(losses));
  const Value total_weight = sum(terms.weights, all_axes(losses));
  const bool averages = reduction_of(reduction) == Reduction::mean;
  return {cast(averages ? total / total_weight : total, dtype), cast(total_weight, dtype)};
}

template <int64_t LeastRank, int64_t MostRank>
Value nll_loss_backward(Value grad, const Tensor& self, Value target, Value weight,
                        int64_t reduction, int64_t ignore_index, Value total_weight) {
  require(self.rank() >= LeastRank && self.rank() <= MostRank, "the op's rank");
  const Likelihood terms(self, target, weight, ignore_index);
  require(self.rank() < 4 || lies_in(self, MemoryFormat::contiguous), "contiguous images");
  const bool each = reduction_of(reduction) == Reduction::none;
  require(grad.type() == Type{self.dtype(), each ? target.shape() : Shape{}} &&
              total_weight.type() == Type{self.dtype(), {}},
          "the forward call's results");
  Value slope = -widen(grad);
  if (reduction_of(reduction) == Reduction::mean) slope = slope / widen(total_weight);
  slope = cast(select(terms.counts, slope * terms.weights, 0), self.dtype());
  const Shape& shape = terms.scores.shape();
  const Value result =
      select(one_hot(terms.classes, shape), broadcast_in_dim(slope, shape, all_axes(slope)), 0);
  return self.rank() == 1 ? result : channels_first(result);
}

/// [C] or [N, C] as [N, C].
Value as_samples(Value scores) {
  require(scores.dtype() == DType::f32 || scores.dtype() == DType::f64, "f32 or f64");
  require(scores.rank() <= 2, "at most two axes");
  if (scores.rank() < 2) scores = reshape(scores, {1, scores.count()});
  require(scores.dim(1) != 0, "at least one class");
  return scores;
}

/// By how much each wrong class comes too close to the right one.
struct Margins {
  Margins(Value self, Value target, Literal power, Value margin, Value weight)
      : squared(power.equals(2)) {
    require(squared || power.equals(1), "a power of 1 or 2");
    const Value scores = as_samples(self);
    require(target.dtype() == DType::s64 && target.rank() <= 1, "class indices");
    const Value classes = reshape(target, {scores.dim(0)});
    check((classes >= 0) & (classes < scores.size(1)), Raises::runtime_error, "target out of range",
          {}, {target, {.low = 0, .high = scores.size(1) - 1}});
    is_target = one_hot(classes, scores.shape());
    const Value gap = cast(margin, scores.dtype()) - unsqueeze(picked(scores, classes), 1) + scores;
    excess = select(~is_target & (gap > 0), gap, 0);
    scale = class_weights(scores, classes, weight, scores.dim(1)) / scores.size(1);
  }

  bool squared;
  Value is_target, excess, scale;
};

Value multi_margin_loss(Value self, Value target, Literal power, Value margin, Value weight,
                        int64_t reduction) {
  const Margins margins(self, target, power, margin, weight);
  const Value terms = margins.squared ? margins.excess * margins.excess : margins.excess;
  return reduced(reshape(sum(terms, {1}) * margins.scale, target.shape()), reduction, self.dtype());
}

Value multi_margin_loss_backward(Value grad, Value self, Value target, Literal power, Value margin,
                                 Value weight, int64_t reduction) {
  const Margins margins(self, target, power, margin, weight);
  const Value slopes =
      margins.squared ? 2 * margins.excess : cast(margins.excess > 0, self.dtype());
  const Value scale =
      margins.scale * unreduced(grad, margins.scale.shape(), reduction, self.dtype());
  return reshape(
      select(margins.is_target, -sum(slopes, {1}, keep_dims), slopes) * unsqueeze(scale, 1),
      self.shape());
}

/// The same for several right classes: those of a target's row before its first -1.
struct LabelMargins {
  LabelMargins(Value self, Value target) {
    require(target.type() == Type{DType::s64, self.shape()}, "a class index for each score");
    const Value scores = as_samples(self);
    const Value classes = reshape(target, scores.shape());
    const int64_t count = scores.size(1);
    check((classes >= -1) & (classes < count), Raises::runtime_error,
          "argument #2 'target' is out of range", {}, {target, {.low = -1, .high = count - 1}});
    const Value place = iota(scores.shape(), 1);
    const Value listed = place < min(select(classes < 0, place, count), {1}, keep_dims);
    const Shape pairs = joined(scores.shape(), {count});
    const Value names = one_hot(select(listed, classes, -1), pairs);
    mentions = sum(cast(names, scores.dtype()), {1});
    const Value gap = 1 - unsqueeze(scores, 2) + unsqueeze(scores, 1);
    const Value counts = unsqueeze(mentions > 0, 2) & unsqueeze(eq(mentions, 0), 1);
    excess = select(counts & (gap > 0), gap, 0);
    scale = unsqueeze(mentions, 2) / count;
  }

  Value mentions;       // [N, C]: how often the target lists the class
  Value excess, scale;  // [N, right class, wrong class]
};

Values multilabel_margin_loss(Value self, Value target, int64_t reduction) {
  const LabelMargins margins(self, target);
  const Value losses = sum(margins.excess * margins.scale, {1, 2});
  return {reduced(self.rank() < 2 ? squeeze(losses, {0}) : losses, reduction, self.dtype()),
          reshape(cast(margins.mentions > 0, self.dtype()), self.shape())};
}

Value multilabel_margin_loss_backward(Value grad, Value self, Value target, int64_t reduction) {
  const LabelMargins margins(self, target);
  const Value slopes = select(margins.excess > 0, margins.scale, 0);
  const Value scale = unreduced(grad, {slopes.dim(0)}, reduction, self.dtype());
  return reshape((sum(slopes, {1}) - sum(slopes, {2})) * unsqueeze(scale, 1), self.shape());
}

const Register registered{
    {"mse_loss", mse_loss},
    {"mse_loss_backward", mse_loss_backward},
    {"smooth_l1_loss", smooth_l1_loss},
    {"smooth_l1_loss_backward", smooth_l1_loss_backward},
    {"huber_loss", huber_loss},
    {"huber_loss_backward", huber_loss_backward},
    {"binary_cross_entropy", binary_cross_entropy},
    {"binary_cross_entropy_backward", binary_cross_entropy_backward},
    {"nll_loss_forward", nll_loss<1, 2>},
    {"nll_loss_backward", nll_loss_backward<1, 2>},
    {"nll_loss2d_forward", nll_loss<4, 4>},
    {"nll_loss2d_backward", nll_loss_backward<4, 4>},
    {"multi_margin_loss", multi_margin_loss},
    {"multi_margin_loss_backward", multi_margin_loss_backward},
    {"multilabel_margin_loss_forward", multilabel_margin_loss},
    {"multilabel_margin_loss_backward", multilabel_margin_loss_backward},
};

}  // namespace
}  // namespace lazuli::lower
