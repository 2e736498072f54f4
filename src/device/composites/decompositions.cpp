// Ops that are best written with other ops, but that PyTorch does not decompose on this device.
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/Resize.h>
#include <torch/library.h>

#include <array>
#include <set>

#include "device/record.h"

namespace lazuli::device {
namespace {

/// PyTorch keeps these kernels from the XLA key, as they write through views. Ours are real views.
constexpr auto composite_key = c10::DispatchKey::CompositeExplicitAutogradNonFunctional;

void run_composite(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(composite_key, *stack);
}

bool is_made_of_views(const c10::OperatorHandle& op) {
  static const std::set<std::string> others{"aten::as_strided_scatter", "aten::diag_embed",
                                            "aten::diagonal_scatter",   "aten::linalg_pinv",
                                            "aten::select_backward",    "aten::select_scatter",
                                            "aten::slice_scatter"};
  const bool copies_view =
      op.hasTag(at::Tag::view_copy) && !op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
  return op.hasKernelForDispatchKey(composite_key) &&
         (copies_view || others.contains(op.schema().name()));
}

bool equal(const at::Tensor& self, const at::Tensor& other) {
  TORCH_CHECK(self.device() == other.device(),
              "Cannot compare two tensors on different devices. Got: ", self.device(), " and ",
              other.device());
  return self.sizes() == other.sizes() && self.eq(other).all().item<bool>();
}

/// Takes integers too, as other accelerators do. Mixtures of experts count their tokens with it.
at::Tensor histc(const at::Tensor& self, int64_t bins, const at::Scalar& low,
                 const at::Scalar& high) {
  if (c10::isIntegralType(self.scalar_type(), /*includeBool=*/false)) {
    return histc(self.to(at::kDouble), bins, low, high).to(self.scalar_type());
  }
  static const trace::Op& op =
      *built_in_op(c10::Dispatcher::singleton().findSchemaOrThrow("aten::histc", ""));
  std::array<c10::IValue, 4> arguments{self, bins, low, high};
  return record(op, arguments)[0].toTensor();
}

/// PyTorch's own refuses every device that it does not know.
std::tuple<at::Tensor&, at::Tensor&> mode_out(const at::Tensor& self, int64_t dim, bool keep_dim,
                                              at::Tensor& values, at::Tensor& indices) {
  const auto store = [](at::Tensor& out, const at::Tensor& result) -> at::Tensor& {
    TORCH_CHECK(out.dtype() == result.dtype() && out.device() == result.device(),
                "mode(): expected an `out` of ", result.dtype(), " on ", result.device(),
                ", but got one of ", out.dtype(), " on ", out.device());
    at::native::resize_output(out, result.sizes());
    return out.copy_(result);
  };
  const auto [most_common, positions] = self.mode(dim, keep_dim);
  return {store(values, most_common), store(indices, positions)};
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("equal", equal);
  m.impl("histc", histc);
  m.impl("mode.values", mode_out);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (op && name.name.starts_with("aten::") && is_made_of_views(*op)) {
      m.impl(c10::toString(name).c_str(),
             torch::CppFunction::makeFromBoxedFunction<run_composite>());
    }
  }
}

}  // namespace lazuli::device
