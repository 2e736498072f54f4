// Random distributions, as uniform numbers followed by ordinary ops, so that both tiers draw alike.
// PyTorch's templates for generators check the arguments.
#include <ATen/TensorOperators.h>
#include <ATen/native/DistributionTemplates.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/cummax.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <numbers>

#include "device/generator.h"
#include "device/own_ops/primitives.h"

namespace lazuli::device {
namespace {

namespace templates = at::native::templates;
using at::Tensor;
using Generator = std::optional<at::Generator>;

Tensor next_key(const Generator& generator, c10::Device device) {
  return at::scalar_tensor(next_random_key(generator, device), at::device(device).dtype(at::kLong));
}

at::ScalarType drawing_type(const Tensor& like) {
  return like.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
}

/// The distance between neighbouring uniform numbers.
double spacing(const Tensor& uniforms) {
  return uniforms.scalar_type() == at::kDouble ? 0x1p-53 : 0x1p-24;
}

Tensor uniform_like(const Tensor& like, const Generator& generator) {
  return uniform(next_key(generator, like.device()), like.sym_sizes(), drawing_type(like));
}

/// Uniform between -1 and 1, symmetric, and without either end.
Tensor centred_like(const Tensor& like, const Generator& generator) {
  Tensor draws = uniform_like(like, generator);
  return draws.mul_(2).add_(spacing(draws) - 1);
}

Tensor normal_like(const Tensor& like, double mean, double std, const Generator& generator) {
  return centred_like(like, generator).erfinv_().mul_(std * std::numbers::sqrt2).add_(mean);
}

/// Never 0 or infinite, so that it can be divided by and has a logarithm.
Tensor exponential_like(const Tensor& like, double rate, const Generator& generator) {
  Tensor draws = uniform_like(like, generator);
  return draws.clamp_min_(spacing(draws) / 2).log_().div_(-rate);
}

void check_type(bool is_taken, const char* op, const Tensor& self) {
  TORCH_CHECK_NOT_IMPLEMENTED(is_taken, '"', op, "\" not implemented for '", self.scalar_type(),
                              "'");
}

void fill_floats(const char* op, const Tensor& self, const Tensor& draws) {
  check_type(self.is_floating_point(), op, self);
  self.copy_(draws);
}

template <class>
struct Uniform {
  void operator()(at::TensorIterator& iter, double from, double to, const Generator& generator) {
    const Tensor& self = iter.tensor(0);
    Tensor draws = uniform_like(self, generator);
    if (from != 0 || to != 1 || draws.dtype() != self.dtype()) {
      draws = draws.mul_(to - from).add_(from).to(self.dtype());
      draws.masked_fill_(draws >= to, from);  // rounding may have reached the open end
    }
    self.copy_(draws);
  }
};

template <class>
struct Normal {
  void operator()(const Tensor& self, double mean, double std, const Generator& generator) {
    fill_floats("normal_", self, normal_like(self, mean, std, generator));
  }
};

template <class>
struct LogNormal {
  void operator()(at::TensorIterator& iter, double mean, double std, const Generator& generator) {
    const Tensor& self = iter.tensor(0);
    fill_floats("log_normal_", self, normal_like(self, mean, std, generator).exp_());
  }
};

template <class>
struct Exponential {
  void operator()(at::TensorIterator& iter, double rate, const Generator& generator) {
    const Tensor& self = iter.tensor(0);
    TORCH_CHECK(self.is_floating_point(), "exponential_ needs a floating-point tensor, but got ",
                self.dtype());
    self.copy_(exponential_like(self, rate, generator));
  }
};

template <class>
struct Cauchy {
  void operator()(at::TensorIterator& iter, double median, double sigma,
                  const Generator& generator) {
    const Tensor& self = iter.tensor(0);
    const Tensor angles = centred_like(self, generator).mul_(std::numbers::pi / 2);
    self.copy_(angles.tan_().mul_(sigma).add_(median));
  }
};

template <class>
struct Geometric {
  void operator()(at::TensorIterator& iter, double p, const Generator& generator) {
    const Tensor& self = iter.tensor(0);
    check_type(!self.is_complex() && self.scalar_type() != at::kBool, "geometric_", self);
    self.copy_(exponential_like(self, -std::log1p(-p), generator).ceil_());
  }
};

template <class>
struct Bernoulli {
  void operator()(const Tensor& self, double p, const Generator& generator) {
    check_type(!self.is_complex(), "bernoulli_", self);
    self.copy_(uniform_like(self, generator) < p);
  }

  void operator()(const Tensor& self, const Tensor& p, const Generator& generator) {
    check_type(!self.is_complex(), "bernoulli_", self);
    check_type(p.is_floating_point(), "bernoulli_", p);
    const Tensor chances = p.to(self.device(), drawing_type(p)).expand_symint(self.sym_sizes());
    self.copy_(checked(uniform_like(chances, generator) < chances,
                       (chances >= 0).logical_and_(chances <= 1),
                       "bernoulli expects every probability to be in [0, 1]"));
  }
};

/// All of a type's whole numbers from 0 up; for floats, those up to the first gap.
uint64_t natural_count(at::ScalarType dtype) {
  return AT_DISPATCH_ALL_TYPES_AND3(at::kHalf, at::kBFloat16, at::kBool, dtype, "random_", [] {
    using Limits = std::numeric_limits<scalar_t>;
    return (uint64_t{1} << Limits::digits) + (Limits::is_integer ? 0 : 1);
  });
}

template <class>
struct Integers {
  void operator()(at::TensorIterator& iter, uint64_t count, int64_t first,
                  const Generator& generator) {
    const Tensor& self = iter.tensor(0);
    self.copy_(random_integers(next_key(generator, self.device()), self.sym_sizes(), first, count));
  }

  void operator()(at::TensorIterator& iter, const Generator& generator) {
    const at::ScalarType dtype = iter.dtype();
    TORCH_CHECK(dtype == at::kLong || (at::isFloatingType(dtype) && dtype != at::kHalf),
                "random_ cannot draw all 64-bit integers as ", dtype);
    (*this)(iter, 0, 0, generator);
  }
};

template <class>
struct Naturals {
  void operator()(at::TensorIterator& iter, const Generator& generator) {
    Integers<void>()(iter, natural_count(iter.dtype()), 0, generator);
  }
};

Tensor& random_below(Tensor& self, int64_t to, Generator generator) {
  return templates::random_from_to_impl<Integers, void>(self, 0, to, std::move(generator));
}

Tensor& randperm_out(int64_t n, Generator generator, Tensor& out) {
  TORCH_CHECK(n >= 0, "n must be non-negative, got ", n);
  check_type(!out.is_complex() && out.scalar_type() != at::kBool, "randperm", out);
  at::native::check_supported_max_int_with_precision(n, out);
  out.resize_({n});
  return out.copy_(
      random_integers(next_key(generator, out.device()), {c10::SymInt(n)}, 0, 0).argsort());
}

Tensor& bernoulli_tensor(Tensor& self, const Tensor& p, Generator generator) {
  return templates::bernoulli_impl_<Bernoulli, void>(self, p, std::move(generator));
}

Tensor& bernoulli_number(Tensor& self, double p, Generator generator) {
  return templates::bernoulli_impl_<Bernoulli, void>(self, p, std::move(generator));
}

Tensor bernoulli_like(const Tensor& self, double p, Generator generator) {
  return at::empty_like(self, at::MemoryFormat::Contiguous).bernoulli_(p, std::move(generator));
}

Tensor& bernoulli_out(const Tensor& p, Generator generator, Tensor& out) {
  return templates::bernoulli_out_impl<Bernoulli, void>(out, p, std::move(generator));
}

/// `mean` is a number or a tensor. PyTorch's template would read `std` on the host to check it.
template <class Mean>
Tensor& normal_by_tensor_out(Mean mean, const Tensor& std, Generator generator, Tensor& out) {
  TORCH_CHECK(!std.is_complex(), "normal expects standard deviation to be non-complex");
  if constexpr (std::is_same_v<Mean, double>) {
    at::native::resize_output(out, std.sizes());
  } else {
    at::native::resize_output(out, at::infer_size(mean.sizes(), std.sizes()));
  }
  const Tensor spread = checked(std, std >= 0, "normal expects all elements of std >= 0.0");
  return out.normal_(0, 1, std::move(generator)).mul_(spread).add_(mean);
}

Tensor normal_of_tensors(const Tensor& mean, const Tensor& std, Generator generator) {
  Tensor out = at::empty({0}, mean.options());
  return normal_by_tensor_out<const Tensor&>(mean, std, std::move(generator), out);
}

Tensor normal_of_std(double mean, const Tensor& std, Generator generator) {
  Tensor out = at::empty({0}, std.options());
  return normal_by_tensor_out(mean, std, std::move(generator), out);
}

Tensor normal_of_mean(const Tensor& mean, double std, Generator generator) {
  return templates::normal_impl<Normal, void>(mean, std, std::move(generator));
}

Tensor& normal_of_mean_out(const Tensor& mean, double std, Generator generator, Tensor& out) {
  at::native::resize_output(out, mean.sizes());
  return out.normal_(0, std, std::move(generator)).add_(mean);
}

/// Finds uniform numbers among the running sums. A category without weight must repeat the sum
/// before it exactly, which sums that are added up in another order do not promise.
Tensor sample_with_replacement(const Tensor& weights, int64_t count, const Generator& generator) {
  const Tensor sums = std::get<0>(at::cummax(weights.cumsum(-1).mul_(weights > 0), -1));
  const Tensor totals = sums.narrow(-1, -1, 1);
  std::vector<int64_t> size = weights.sizes().vec();
  size.back() = count;
  return at::searchsorted(sums, uniform_like(totals.expand(size), generator).mul_(totals),
                          /*out_int32=*/false, /*right=*/true);
}

Tensor multinomial(const Tensor& self, int64_t count, bool replacement, Generator generator) {
  TORCH_CHECK(self.dim() == 1 || self.dim() == 2, "prob_dist must be 1 or 2 dim");
  TORCH_CHECK(
      self.is_floating_point(),
      "multinomial only supports floating-point dtypes for input, got: ", self.scalar_type());
  TORCH_CHECK(count > 0, "cannot sample n_sample <= 0 samples");
  TORCH_CHECK(replacement || count <= self.size(-1),
              "cannot sample n_sample > prob_dist.size(-1) samples without replacement");
  TORCH_CHECK(self.size(-1) > 0 && self.size(-1) <= 1 << 24,
              "the number of categories must be from 1 to 2^24, but is ", self.size(-1));
  Tensor weights = self.to(drawing_type(self));
  weights = checked(weights, (weights >= 0).logical_and_(weights < INFINITY),
                    "probability tensor contains either `inf`, `nan` or element < 0");
  weights = checked(weights, weights.amax(-1) > 0,
                    "invalid multinomial distribution (sum of probabilities <= 0)");
  if (replacement && count > 1) return sample_with_replacement(weights, count, generator);
  // A race in which each category arrives after an exponential time, at the rate of its weight.
  const Tensor speeds = weights / exponential_like(weights, 1, generator);
  return count == 1 ? speeds.argmax(-1, /*keepdim=*/true) : std::get<1>(speeds.topk(count));
}

Tensor& multinomial_out(const Tensor& self, int64_t count, bool replacement, Generator generator,
                        Tensor& out) {
  TORCH_CHECK(out.device() == self.device(), "multinomial arguments must have the same device");
  TORCH_CHECK(out.scalar_type() == at::kLong,
              "multinomial expects Long tensor out, got: ", out.scalar_type());
  const Tensor samples = multinomial(self, count, replacement, std::move(generator));
  return out.resize_(samples.sizes()).copy_(samples);
}

std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                          std::optional<bool> train) {
  const at::TensorOptions truths = input.options().dtype(at::kBool);
  if (!train.value_or(true)) {
    return {input.clone(), at::ones_like(input, truths, at::MemoryFormat::Contiguous)};
  }
  const Tensor kept = at::empty_like(input, truths, at::MemoryFormat::Contiguous).bernoulli_(1 - p);
  return {(input * kept).mul_(p == 1 ? 0 : 1 / (1 - p)), kept};
}

Tensor native_dropout_backward(const Tensor& grad, const Tensor& kept, double scale) {
  return grad * kept * scale;
}

Tensor rrelu(const Tensor& self, Tensor& noise, const at::Scalar& lower, const at::Scalar& upper,
             bool training, Generator generator) {
  TORCH_CHECK(self.sym_sizes() == noise.sym_sizes(),
              "noise tensor shape must match self tensor shape. Got self.shape = ",
              self.sym_sizes(), " noise.shape = ", noise.sym_sizes());
  if (!training)
    return at::leaky_relu(self, (lower.toDouble() + upper.toDouble()) / 2).contiguous();
  noise.uniform_(lower.toDouble(), upper.toDouble(), std::move(generator));
  return (self * noise.masked_fill_(self > 0, 1)).contiguous();
}

Tensor& rrelu_out(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                  const at::Scalar& upper, bool training, Generator generator, Tensor& out) {
  at::native::resize_output(out, self.sizes());
  return out.copy_(rrelu(self, noise, lower, upper, training, std::move(generator)));
}

Tensor& rrelu_in_place(Tensor& self, Tensor& noise, const at::Scalar& lower,
                       const at::Scalar& upper, bool training, Generator generator) {
  return self.copy_(rrelu(self, noise, lower, upper, training, std::move(generator)));
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("uniform_", templates::uniform_impl_<Uniform, void>);
  m.impl("normal_", templates::normal_impl_<Normal, void>);
  m.impl("log_normal_", templates::log_normal_impl_<LogNormal, void>);
  m.impl("exponential_", templates::exponential_impl_<Exponential, void>);
  m.impl("cauchy_", templates::cauchy_impl_<Cauchy, void>);
  m.impl("geometric_", templates::geometric_impl_<Geometric, void>);
  m.impl("random_", templates::random_impl<Naturals, void>);
  m.impl("random_.from", templates::random_from_to_impl<Integers, void>);
  m.impl("random_.to", random_below);
  m.impl("randperm.generator_out", randperm_out);
  m.impl("bernoulli_.Tensor", bernoulli_tensor);
  m.impl("bernoulli_.float", bernoulli_number);
  m.impl("bernoulli.p", bernoulli_like);
  m.impl("bernoulli.out", bernoulli_out);
  m.impl("normal.Tensor_Tensor", normal_of_tensors);
  m.impl("normal.Tensor_Tensor_out", normal_by_tensor_out<const Tensor&>);
  m.impl("normal.float_Tensor", normal_of_std);
  m.impl("normal.float_Tensor_out", normal_by_tensor_out<double>);
  m.impl("normal.Tensor_float", normal_of_mean);
  m.impl("normal.Tensor_float_out", normal_of_mean_out);
  m.impl("multinomial", multinomial);
  m.impl("multinomial.out", multinomial_out);
  m.impl("native_dropout", native_dropout);
  m.impl("native_dropout_backward", native_dropout_backward);
  m.impl("rrelu_with_noise", rrelu);
  m.impl("rrelu_with_noise.out", rrelu_out);
  m.impl("rrelu_with_noise_", rrelu_in_place);
}

}  // namespace lazuli::device
