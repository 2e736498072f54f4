// Layers that take one of several ways. Those that ask for the device choose as they do on `cpu`.
#include <ATen/SDPBackend.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_pad_circular_native.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/group_norm_native.h>
#include <ATen/ops/max_pool1d_native.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <limits>

#include "device/compat/attention.h"
#include "device/record.h"

namespace lazuli::device {
namespace {

using at::Tensor;

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const std::optional<Tensor>& mask, double dropout, bool causal,
                                    std::optional<double> scale, bool grouped) {
  const bool has_mask = mask && mask->defined();
  const bool selects = has_mask && mask->scalar_type() == at::kBool;
  const bool fused =
      query.sym_numel() != 0 && key.sym_numel() != 0 && query.dtype() == key.dtype() &&
      (!has_mask || !causal || compat::takes_mask_with_causal) &&
      (!has_mask || selects || mask->scalar_type() == at::kFloat ||
       mask->dtype() == query.dtype()) &&
      at::native::_fused_sdp_choice_cpp(query, key, value, mask, dropout, causal, scale, grouped) ==
          static_cast<int64_t>(at::SDPBackend::flash_attention);
  if (!fused) {
    return at::native::scaled_dot_product_attention(query, key, value, mask, dropout, causal, scale,
                                                    grouped);
  }
  const auto bias = [&] {
    const Tensor never =
        at::scalar_tensor(-std::numeric_limits<double>::infinity(), query.options());
    return at::where(*mask, 0.0, never);
  };
  return std::get<0>(at::_scaled_dot_product_flash_attention_for_cpu(
      query, key, value, dropout, causal, selects ? bias() : mask, scale));
}

/// PyTorch keeps the channels last only on the CPU.
Tensor group_norm(const Tensor& input, int64_t groups, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps, bool use_cudnn) {
  return at::native::group_norm(input, groups, weight, bias, eps, use_cudnn)
      .contiguous(input.suggest_memory_format());
}

/// Where it needs no gradient, the CPU has a kernel of its own, whose result is contiguous.
Tensor max_pool1d(const Tensor& self, at::IntArrayRef size, at::IntArrayRef stride,
                  at::IntArrayRef padding, at::IntArrayRef dilation, bool ceil_mode) {
  const Tensor result = at::native::max_pool1d(self, size, stride, padding, dilation, ceil_mode);
  const bool needs_gradient =
      (self.requires_grad() && at::GradMode::is_enabled()) || self._fw_grad(0).defined();
  return needs_gradient ? result : result.contiguous();
}

/// PyTorch copies the margins from one part of the result to another, and XLA the whole result for
/// each of those.
Tensor pad_circular(const Tensor& self, c10::SymIntArrayRef padding) {
  const int64_t padded_dims = std::ssize(padding) / 2;
  const int64_t other_dims = self.dim() - padded_dims;
  bool only_grows = padded_dims > 0 && padding.size() % 2 == 0 && self.sym_numel() != 0 &&
                    (other_dims == 1 || other_dims == 2);
  for (int64_t i = 0; only_grows && i < std::ssize(padding); ++i)
    only_grows = padding[i] >= 0 && padding[i] <= self.sym_size(-1 - i / 2);
  if (!only_grows) return at::native::_pad_circular_symint(self, padding);
  Tensor result = self;
  for (int64_t i = 0; i < padded_dims; ++i) {
    const int64_t dim = -1 - i;
    const c10::SymInt& low = padding[2 * i];
    result = at::cat({result.narrow_symint(dim, self.sym_size(dim) - low, low), result,
                      result.narrow_symint(dim, 0, padding[2 * i + 1])},
                     dim);
  }
  return result.contiguous();
}

/// Only training writes to the running statistics, so evaluation is recorded as an op that does
/// not.
void native_batch_norm(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  static const trace::Op& writing = *built_in_op(handle);
  static const trace::Op& reading = *built_in_op(c10::Dispatcher::singleton().findSchemaOrThrow(
      "aten::_native_batch_norm_legit_no_training", ""));
  constexpr int running_mean = 3;
  constexpr int running_var = 4;
  constexpr int training = 5;
  torch::jit::Stack arguments = torch::jit::pop(*stack, handle.schema().arguments().size());
  const auto is_given = [&](int position) {
    return arguments[position].isTensor() && arguments[position].toTensor().defined();
  };
  const bool reads =
      !arguments[training].toBool() && is_given(running_mean) && is_given(running_var);
  if (reads) arguments.erase(arguments.begin() + training);
  for (c10::IValue& result : record(reads ? reading : writing, arguments)) {
    stack->push_back(std::move(result));
  }
}

/// `torch.jit.trace` passes over this op, and notes the `_convolution` that PyTorch's kernel calls.
void convolution(const c10::OperatorHandle& handle, torch::jit::Stack* stack) {
  if (c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer))
    return handle.callBoxedForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd, *stack);
  static const trace::Op& op = *built_in_op(handle);
  const size_t count = handle.schema().arguments().size();
  Returns returns = record(op, std::span(*stack).last(count));
  torch::jit::drop(*stack, count);
  stack->push_back(std::move(returns[0]));
}

void register_layers(torch::Library& library) {
  library.impl("scaled_dot_product_attention", scaled_dot_product_attention);
  library.impl("group_norm", group_norm);
  library.impl("max_pool1d", max_pool1d);
  library.impl("_pad_circular", pad_circular);
}

TORCH_LIBRARY_IMPL(aten, XLA, library) {
  register_layers(library);
  library.impl("convolution", torch::CppFunction::makeFromBoxedFunction<convolution>());
  library.impl("native_batch_norm", torch::CppFunction::makeFromBoxedFunction<native_batch_norm>());
}

TORCH_LIBRARY_IMPL(aten, AutogradXLA, library) { register_layers(library); }

}  // namespace
}  // namespace lazuli::device
