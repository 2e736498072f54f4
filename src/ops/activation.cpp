// Activation functions and their gradients.
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

constexpr double sqrt_half = std::numbers::sqrt2 / 2;
constexpr double sqrt_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715;

Value relu6_of_shifted(Value x) { return clamp(x + 3, 0, 6); }
Value tanh_of_softplus(Value x) { return tanh(log1p(exp(x))); }

constexpr UnaryOp activations[] = {
    {"relu", reals, [](Value x) { return select(x < 0, 0, x); }},
    {"sigmoid", as_inexact, sigmoid},
    {"silu", floats | complexes, [](Value x) { return x / (1 + exp(-x)); }},
    {"mish", floats, [](Value x) { return x * tanh_of_softplus(x); }},
    {"hardsigmoid", floats, [](Value x) { return relu6_of_shifted(x) / 6; }},
    {"hardswish", floats, [](Value x) { return x * relu6_of_shifted(x) / 6; }},
};

Value silu_backward(Value grad, Value x) {
  const Value gate = sigmoid(x);
  return grad * gate * (1 + x * (1 - gate));
}

Value hardswish_backward(Value grad, Value x) {
  return select(x <= -3, 0, select(x >= 3, grad, grad * (x / 3 + 0.5)));
}

constexpr BinaryOp gradients[] = {
    {"sigmoid_backward", "default", floats | complexes,
     [](Value grad, Value y) { return grad * conj(1 - y) * conj(y); }},
    {"tanh_backward", "default", floats | complexes,
     [](Value grad, Value y) { return grad * conj(1 - y * y); }},
    {"silu_backward", "default", floats | complexes, silu_backward},
    {"hardsigmoid_backward", "default", floats,
     [](Value grad, Value x) { return select(abs(x) < 3, grad / 6, 0); }},
    {"hardswish_backward", "default", floats, hardswish_backward},
};

Tensor mish_backward(const Tensor& grad, const Tensor& self) {
  require(grad.dtype() == self.dtype(), "a gradient of the input's type");
  const Pointwise op({grad, self}, floats);
  const Value x = op(self);
  const Value gate = tanh_of_softplus(x);
  return op.result(op(grad) * (gate + x * sigmoid(x) * (1 - gate * gate)));
}

Tensor threshold(const Tensor& self, Value limit, Value filler) {
  const Pointwise op({self}, reals);
  return op.result(select(op(self) <= op.number(limit), op.number(filler), op(self)));
}

Tensor threshold_backward(const Tensor& grad, const Tensor& self, Value limit) {
  const Pointwise op({self, grad}, reals);
  return op.result(select(op(self) <= op.number(limit), 0, op(grad)));
}

Tensor hardtanh_backward(const Tensor& grad, const Tensor& self, Value low, Value high) {
  const Pointwise op({grad, self}, floats);
  const Value x = op(self);
  return op.result(select((x <= op.number(low)) | (x >= op.number(high)), 0, op(grad)));
}

Tensor leaky_relu(const Tensor& self, Value slope) {
  const Pointwise op({self}, floats);
  const Value x = op(self);
  return op.result(select(x > 0, x, x * op.number(slope)));
}

Tensor leaky_relu_backward(const Tensor& grad, const Tensor& self, Value slope, bool is_result) {
  if (is_result) require_not_negative(slope);
  const Pointwise op({self, grad}, floats);
  return op.result(select(op(self) > 0, op(grad), op(grad) * op.number(slope)));
}

Tensor prelu(const Tensor& self, const Tensor& weight) {
  require(self.dtype() == weight.dtype(), "a weight of the input's type");
  const Pointwise op({self, weight}, floats);
  const Value x = op(self);
  const Value y = op.result(select(x > 0, x, x * op(weight)));
  require(y.shape() == self.shape(), "a weight that broadcasts to the input");
  return preserving(y, self);
}

Tensors prelu_backward(const Tensor& grad, const Tensor& self, const Tensor& weight) {
  require(self.dtype() == weight.dtype() && self.type() == grad.type(), "operands of one type");
  const Pointwise op({self, weight, grad}, floats);
  const Value x = op(self);
  const Value g = op(grad);
  const Tensor for_input = op.result(select(x > 0, g, g * op(weight)));
  return {for_input, op.result(broadcast_to(select(x > 0, 0, x * g), for_input.shape()))};
}

Tensor elu(const Tensor& self, Value alpha, Value scale, Value input_scale) {
  const Pointwise op({self}, floats);
  const Value x = op(self);
  const Value negative = expm1(x * op.number(input_scale)) * op.number(alpha);
  return op.result(select(x < 0, negative, x) * op.number(scale));
}

Tensor elu_backward(const Tensor& grad, Value alpha, Value scale, Value input_scale, bool is_result,
                    const Tensor& self) {
  if (is_result) require_not_negative(alpha);
  const Pointwise op({grad, self}, floats);
  const Value x = op(self);
  const Value depth = op.number(alpha) * op.number(scale);
  const Value rate = op.number(input_scale);
  const Value slope = rate * (is_result ? x + depth : depth * exp(x * rate));
  return op.result(op(grad) * select(x > 0, op.number(scale), slope));
}

bool uses_tanh(const std::string& approximate) {
  require(approximate == "none" || approximate == "tanh", "a known approximation");
  return approximate == "tanh";
}

/// The normal distribution function, stretched to lie between -1 and 1.
Value gelu_gate(Value x, bool by_tanh) {
  return by_tanh ? tanh(sqrt_2_over_pi * (x + gelu_cubic * (x * x * x))) : erf(x * sqrt_half);
}

Tensor gelu(const Tensor& self, const std::string& approximate) {
  const Pointwise op({self}, floats);
  const Value x = op(self);
  return op.result(0.5 * x * (1 + gelu_gate(x, uses_tanh(approximate))));
}

Tensor gelu_backward(const Tensor& grad, const Tensor& self, const std::string& approximate) {
  require(grad.dtype() == self.dtype(), "a gradient of the input's type");
  const Pointwise op({grad, self}, floats);
  const bool by_tanh = uses_tanh(approximate);
  const Value x = op(self);
  const Value gate = gelu_gate(x, by_tanh);
  const Value bell =
      by_tanh ? (1 - gate * gate) * (1 + 3 * gelu_cubic * (x * x)) : exp(-0.5 * (x * x));
  return op.result(op(grad) * (0.5 * (1 + gate + sqrt_2_over_pi * x * bell)));
}

Tensor softplus(const Tensor& self, Value beta, Value limit) {
  const Pointwise op({self}, floats);
  const Value x = op(self);
  const Value steep = x * op.number(beta);
  return op.result(select(steep > op.number(limit), x, log1p(exp(steep)) / op.number(beta)));
}

Tensor softplus_backward(const Tensor& grad, const Tensor& self, Value beta, Value limit) {
  const Pointwise op({grad, self}, floats);
  const Value steep = op(self) * op.number(beta);
  const Value power = exp(steep);  // `sigmoid` would vanish sooner
  return op.result(select(steep > op.number(limit), op(grad), op(grad) * power / (power + 1)));
}

Tensor hardshrink(const Tensor& self, Value lambda) {
  const Pointwise op({self}, floats);
  const Value x = op(self);
  return op.result(select(abs(x) <= op.rounded_number(lambda), 0, x));
}

Tensor softshrink(const Tensor& self, Value lambda) {
  const Pointwise op({self}, floats);
  require_not_negative(lambda);
  require_number(lambda, [](const Literal& value) { return value.real() < infinity; });
  checked_cast(lambda, op.dtype());
  const Value x = op(self);
  const Value margin = op.number(lambda);
  return op.result(x - clamp(x, -margin, margin));
}

Tensor shrink_backward(const Tensor& grad, const Tensor& self, Value lambda) {
  const Pointwise op({grad, self}, floats);
  return op.result(select(abs(op(self)) <= op.rounded_number(lambda), 0, op(grad)));
}

/// The second result is what the CPU keeps for the gradient.
Values log_sigmoid(Value self) {
  require(is_floating(self.dtype()), "floats");
  const Value x = widen(self);
  const Value decay = exp(-abs(x));
  return {cast(minimum(x, 0) - log1p(decay), self.dtype()), cast(decay, self.dtype())};
}

Tensor log_sigmoid_backward(const Tensor& grad, Value self, Value kept) {
  require(is_floating(self.dtype()) && grad.type() == self.type() && kept.type() == self.type(),
          "floats of one type and shape");
  const Value decay = widen(kept);
  const Value slope = select(self < 0, 1, decay) / (1 + decay);
  return preserving(cast(widen(grad) * slope, self.dtype()), grad);
}

/// Without `eps`, or with a negative one, nothing is clamped.
Tensor logit(const Tensor& self, std::optional<double> eps) {
  const Pointwise op({self}, as_floats);
  Value x = op(self);
  if (eps >= 0) {
    const Value low = op(weak_constant(*eps));
    const Value high = op(1 - low);
    x = select(x < low, low, select(x > high, high, x));
  }
  return op.result(log(x / (1 - x)));
}

Tensor logit_backward(const Tensor& grad, const Tensor& self, std::optional<double> eps) {
  const Pointwise op({grad, self}, floats);
  const Value x = op(self);
  const Value low = constant(eps >= 0 ? *eps : 0, x.dtype());
  return op.result(
      select((x >= low) & (x <= 1 - low), op(grad) / (x * (1 - x)), eps >= 0 ? 0 : not_a_number));
}

/// The values and the gates of a gated linear unit, widened.
std::pair<Value, Value> halves(Value self, int64_t axis) {
  require(is_floating(self.dtype()) && self.size(axis) % 2 == 0, "floats that can be halved");
  const int64_t half = self.size(axis) / 2;
  return {widen(narrow(self, axis, 0, half)), sigmoid(widen(narrow(self, axis, half, half)))};
}

Tensor glu(const Tensor& self, int64_t dim) {
  const auto [x, gate] = halves(self, wrap_axis(dim, self.rank()));
  return like_operands(cast(x * gate, self.dtype()), {Tensor(x, self.strides())});
}

Value glu_backward(Value grad, Value self, int64_t dim) {
  const int64_t axis = wrap_axis(dim, self.rank());
  const auto [x, gate] = halves(self, axis);
  require(grad.dtype() == self.dtype() && grad.shape() == x.shape(), "a gradient like the output");
  const Value gated = widen(grad) * gate;
  return cast(concat({gated, gated * (1 - gate) * x}, axis), self.dtype());
}

const Register activation_table{lowerings_of(activations)};
const Register gradient_table{lowerings_of(gradients)};
const Register registered{
    {"mish_backward", mish_backward},
    {"threshold", threshold},
    {"threshold_backward", threshold_backward},
    {"hardtanh_backward", hardtanh_backward},
    {"leaky_relu", leaky_relu},
    {"leaky_relu_backward", leaky_relu_backward},
    {"_prelu_kernel", prelu},
    {"_prelu_kernel_backward", prelu_backward},
    {"elu", elu},
    {"elu_backward", elu_backward},
    {"gelu", gelu},
    {"gelu_backward", gelu_backward},
    {"softplus", softplus},
    {"softplus_backward", softplus_backward},
    {"hardshrink", hardshrink},
    {"hardshrink_backward", shrink_backward},
    {"softshrink", softshrink},
    {"softshrink_backward", shrink_backward},
    {"log_sigmoid_forward", log_sigmoid},
    {"log_sigmoid_backward", log_sigmoid_backward},
    {"logit", logit},
    {"logit_backward", logit_backward},
    {"glu", glu},
    {"glu_backward", glu_backward},
};

}  // namespace
}  // namespace lazuli::lower
