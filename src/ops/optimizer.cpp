// The fused optimizers, and the ops of gradient scaling.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

/// What the optimizers share: lists with an entry for each parameter, of which the first two are
/// the parameters and their gradients, and a step that is skipped if a gradient overflowed.
class Step {
 public:
  Step(std::vector<Values> lists, bool maximize, Value grad_scale, Value found_inf)
      : lists_(std::move(lists)), maximize_(maximize), grad_scale_(grad_scale) {
    if (found_inf.defined()) skipped_ = eq(reshape(found_inf, {}), 1);
    for (const Values& list : lists_) {
      require(list.empty() || types_of(list) == types_of(lists_[0]), "lists like the parameters");
    }
  }

  size_t count() const { return lists_[0].size(); }
  Value read(size_t list, size_t i) const {
    require(is_floating(lists_[list].at(i).dtype()), "floats");
    return widen(lists_[list][i]);
  }

  /// Returns `value`, for further use.
  Value write(size_t list, size_t i, Value value) {
    Value& stored = lists_[list].at(i);
    const Value rounded = cast(value, stored.dtype());
    stored = skipped_.defined() ? select(skipped_, stored, rounded) : rounded;
    return value;
  }

  /// The direction to descend against. An unscaled gradient is also written back.
  Value gradient(size_t i) {
    Value grad = read(1, i);
    if (grad_scale_.defined()) grad = write(1, i, grad / scalar(grad_scale_, i));
    return maximize_ ? -grad : grad;
  }

  /// A number or one-element tensor, in the type that parameter `i` computes in.
  Value scalar(Value number, size_t i) const {
    return reshape(cast(number, compute_type(lists_[0][i].dtype())), {});
  }

  /// One-element tensors side by side, in the widest type that a parameter computes in.
  Value vector(Values scalars) const {
    DType dtype = DType::f32;
    for (const Value& param : lists_[0]) dtype = promote_types(dtype, param.dtype());
    for (Value& scalar : scalars) scalar = reshape(cast(scalar, dtype), {1});
    return concat(scalars, 0);
  }

  Values results() const {
    Values all;
    for (const Values& list : lists_) all = joined(std::move(all), list);
    return all;
  }

 private:
  std::vector<Values> lists_;
  bool maximize_;
  Value grad_scale_, skipped_;
};

/// `fade` is `1 - beta`, which f32 can hold more exactly than `beta`.
Values adam(const Values& params, const Values& grads, const Values& means, const Values& squares,
            const Values& peaks, const Values& steps, Value lr, Value mean_fade, Value square_fade,
            Value weight_decay, Value eps, bool decoupled, bool amsgrad, bool maximize,
            Value grad_scale, Value found_inf) {
  enum : uint8_t { param_list, grad_list, mean_list, square_list, peak_list };
  Step step({params, grads, means, squares, peaks}, maximize, grad_scale, found_inf);
  require(steps.size() == step.count(), "a step count for each parameter");
  // Vectors with an entry for each parameter: scalars would each cost a kernel to compile.
  const Value counts = step.vector(steps);
  const auto correction = [&](Value fade) {
    return -expm1(counts * log1p(-cast(fade, counts.dtype())));
  };
  const Value rates = reshape(cast(lr, counts.dtype()), {}) / correction(mean_fade);
  const Value boosts = rsqrt(correction(square_fade));
  for (size_t i = 0; i < step.count(); ++i) {
    const auto scalar = [&](Value number) { return step.scalar(number, i); };
    const auto own = [&](Value vector) { return scalar(take(vector, 0, static_cast<int64_t>(i))); };
    const auto average = [&](size_t list, Value news, Value fade) {
      const Value old = step.read(list, i);
      return step.write(list, i, old + scalar(fade) * (news - old));
    };

    Value param = step.read(param_list, i);
    Value grad = step.gradient(i);
    if (decoupled) {
      param = param * (1 - scalar(lr) * scalar(weight_decay));
    } else {
      grad = grad + param * scalar(weight_decay);
    }
    const Value mean = average(mean_list, grad, mean_fade);
    Value square = average(square_list, grad * grad, square_fade);
    if (amsgrad) square = step.write(peak_list, i, maximum(step.read(peak_list, i), square));
    const Value spread = sqrt(square) * own(boosts) + scalar(eps);
    step.write(param_list, i, param - own(rates) * mean / spread);
  }
  return step.results();
}

Values sgd(const Values& params, const Values& grads, const Values& velocities, Value weight_decay,
           Value momentum, Value lr, Value dampening, bool nesterov, bool maximize,
           bool is_first_step, Value grad_scale, Value found_inf) {
  enum : uint8_t { param_list, grad_list, velocity_list };
  Step step({params, grads, velocities}, maximize, grad_scale, found_inf);
  const bool has_momentum = !velocities.empty();
  require_number(momentum, [=](const Literal& value) { return value.truth() == has_momentum; });
  for (size_t i = 0; i < step.count(); ++i) {
    const auto scalar = [&](Value number) { return step.scalar(number, i); };
    const Value param = step.read(param_list, i);
    Value grad = step.gradient(i) + param * scalar(weight_decay);
    if (has_momentum) {
      const Value kept = step.read(velocity_list, i) * scalar(momentum);
      const Value velocity = step.write(
          velocity_list, i, is_first_step ? grad : kept + grad * (1 - scalar(dampening)));
      grad = nesterov ? grad + scalar(momentum) * velocity : velocity;
    }
    step.write(param_list, i, param - scalar(lr) * grad);
  }
  return step.results();
}

Values adagrad(const Values& params, const Values& grads, const Values& sums, const Values& steps,
               Value lr, Value lr_decay, Value weight_decay, Value eps, bool maximize,
               Value grad_scale, Value found_inf) {
  enum : uint8_t { param_list, grad_list, sum_list };
  Step step({params, grads, sums}, maximize, grad_scale, found_inf);
  require(steps.size() == step.count(), "a step count for each parameter");
  for (size_t i = 0; i < step.count(); ++i) {
    const auto scalar = [&](Value number) { return step.scalar(number, i); };
    const Value param = step.read(param_list, i);
    const Value grad = step.gradient(i) + param * scalar(weight_decay);
    const Value total = step.write(sum_list, i, step.read(sum_list, i) + grad * grad);
    const Value rate = scalar(lr) / (1 + (scalar(steps[i]) - 1) * scalar(lr_decay));
    step.write(param_list, i, param - rate * grad / (sqrt(total) + scalar(eps)));
  }
  return step.results();
}

/// The schema of the overload with a number for `lr` declares the step counts as written.
template <class... Rest>
auto keeping_steps(Values (*update)(const Values&, const Values&, const Values&, const Values&,
                                    Rest...)) {
  return [=](const Values& params, const Values& grads, const Values& sums, const Values& steps,
             Rest... rest) { return joined(update(params, grads, sums, steps, rest...), steps); };
}

Value single(Value x, DType dtype) {
  require(x.dtype() == dtype, "the type of a gradient scaler's state");
  return reshape(x, {});
}

Values check_and_unscale(const Values& grads, Value found_inf, Value inverse_scale) {
  Value found = single(found_inf, DType::f32);
  Values results;
  for (const Value& grad : grads) {
    require(is_floating(grad.dtype()), "floats");
    const Value x = widen(grad);
    found = select(all(is_finite(x), all_axes(x)), found, 1);
    results.push_back(cast(x * cast(single(inverse_scale, DType::f32), x.dtype()), grad.dtype()));
  }
  return joined(results, {reshape(found, found_inf.shape())});
}

Values update_scale(Value scale, Value tracker, Value found_inf, Value growth, Value backoff,
                    Value interval) {
  const Value old = single(scale, DType::f32);
  const Value overflowed = ne(single(found_inf, DType::f32), 0);
  const Value successes = single(tracker, DType::s32) + 1;
  const Value due = eq(successes, interval);
  const Value grown = select(due & is_finite(old * growth), old * growth, old);
  return {reshape(select(overflowed, old * backoff, grown), scale.shape()),
          reshape(select(overflowed | due, 0, successes), tracker.shape())};
}

const Register registered{
    {"lazuli::adam_", adam},
    {"_fused_sgd_", sgd},
    {"_fused_sgd_.tensor_lr", sgd},
    {"_fused_adagrad_", keeping_steps(adagrad)},
    {"_fused_adagrad_.tensor_lr", adagrad},
    {"_amp_foreach_non_finite_check_and_unscale_", check_and_unscale},
    {"_amp_update_scale_", update_scale},
};

}  // namespace
}  // namespace lazuli::lower
