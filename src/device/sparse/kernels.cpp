#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/native/SparseTensorUtils.h>
#include <torch/library.h>

#include "base/metrics.h"
#include "base/text.h"
#include "device/sparse/sparse.h"
#include "device/through_host.h"
#include "trace/kernel.h"

namespace lazuli::device::sparse {
namespace {

using at::Tensor;
using c10::DispatchKey;
using torch::jit::Stack;

// The CPU's kernels for these only call other ops on the indices and the values.
constexpr std::string_view structural_for_coo =
    " _coalesced_ _dimI _dimV _indices _nnz _sparse_coo_tensor_with_dims"
    " _sparse_coo_tensor_with_dims_and_tensors _values clone copy_ copy_sparse_to_sparse_ dense_dim"
    " empty empty_like indices is_coalesced neg neg_ resize_as_sparse_ sparse_dim sparse_resize_"
    " sparse_resize_and_clear_ values zero_ ";
constexpr std::string_view structural_for_compressed =
    " _nnz ccol_indices col_indices crow_indices dense_dim row_indices sparse_dim values ";

Tensor values_of(const Tensor& tensor) {
  return tensor.is_sparse() ? tensor._values() : tensor.values();
}

/// Values that keep their memory on the CPU do so here, so that views of them see the write.
void write_back(const Tensor& written, const Tensor& result, const Tensor& before) {
  if (written.layout() == c10::kStrided) {
    written.resize_(result.sizes()).copy_(result);
    return;
  }
  const Tensor moved = result.to(written.device());
  Tensor values = values_of(moved);
  if (values.sizes() == values_of(written).sizes() &&
      values_of(result).is_set_to(values_of(before)))
    values = values_of(written).copy_(values);
  if (written.is_sparse()) {
    written.sparse_resize_and_clear_(moved.sizes(), moved.sparse_dim(), moved.dense_dim());
    at::sparse::alias_into_sparse(written, moved._indices(), values);
    written._coalesced_(moved.is_coalesced());
    return;
  }
  const auto [compressed, plain] = indices_of(moved);
  dynamic_cast<at::SparseCsrTensorImpl&>(*written.unsafeGetTensorImpl())
      .set_member_tensors(compressed, plain, values, moved.sizes());
}

void on_host(const c10::OperatorHandle& op, Stack* stack) {
  Counter::named(op.schema().name()).add();
  call_through_host(op, *stack,
                    {[](const Tensor& written) { return written.to(c10::kCPU); }, write_back});
}

class Kernel final : public c10::OperatorKernel {
 public:
  Kernel(const c10::OperatorName& name, DispatchKey cpus, std::string_view structural)
      : cpus_(cpus),
        shortcut_(shortcut_for(c10::toString(name))),
        is_structural_(structural.find(text(' ', name.name.substr(name.name.find("::") + 2),
                                            ' ')) != std::string_view::npos) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    if (is_structural_) return op.callBoxedForDispatchKey(cpus_, *stack);
    const size_t count = op.schema().arguments().size();
    const trace::PlainDispatch plain;
    std::optional<Tensor> result =
        shortcut_ != nullptr ? shortcut_(torch::jit::last(*stack, count)) : std::nullopt;
    if (!result) return on_host(op, stack);
    torch::jit::drop(*stack, count);
    stack->emplace_back(std::move(*result));
  }

 private:
  DispatchKey cpus_;
  Shortcut shortcut_;
  bool is_structural_;
};

/// A fallback would not do: it comes after the composite kernels that are meant for dense tensors.
void follow(DispatchKey cpus, DispatchKey ours, std::string_view structural) {
  const auto library = [&](const std::string& space) {
    return new torch::Library(torch::Library::IMPL, space, ours, __FILE__, __LINE__);
  };
  torch::Library* aten = library("aten");
  auto names = c10::Dispatcher::singleton().getRegistrationsForDispatchKey(cpus);
  names.emplace_back("aten::addmv_", "");  // which is how `mv` reaches a compressed matrix
  for (const c10::OperatorName& name : names) {
    if (!name.name.starts_with("aten::")) continue;
    aten->impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                                std::make_unique<Kernel>(name, cpus, structural)));
  }
  library("_")->fallback(torch::CppFunction::makeFromBoxedFunction<on_host>());
}

}  // namespace

void register_kernels() {
  follow(DispatchKey::SparseCPU, DispatchKey::SparseXLA, structural_for_coo);
  follow(DispatchKey::SparseCsrCPU, DispatchKey::SparseCsrXLA, structural_for_compressed);
}

TORCH_LIBRARY_IMPL(aten, SparseCsrXLA, m) {
  for (const char* name : {"sparse_compressed_tensor.comp_plain_value",
                           "_sparse_compressed_tensor_with_dims", "zeros_like"})
    m.impl(name, torch::CppFunction::makeFromBoxedFunction<on_host>());
}

// The parts of a sparse tensor are dense, and PyTorch checks those only on devices that it knows.
TORCH_LIBRARY_IMPL(aten, XLA, m) {
  for (const char* kind : {"coo", "compressed", "csr", "csc", "bsr", "bsc"}) {
    m.impl(text("_validate_sparse_", kind, "_tensor_args").c_str(),
           torch::CppFunction::makeFromBoxedFunction<on_host>());
  }
}

}  // namespace lazuli::device::sparse
