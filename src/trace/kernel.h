// Running one call with PyTorch's CPU kernel. The interpreter, host calls, immediate calls and the
// shape rule of last resort all come through here.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "trace/signature.h"

namespace lazuli::trace {

/// Hides the user's autograd, autocast and modes from the ops that we run on the CPU.
class PlainDispatch {
 public:
  PlainDispatch();

 private:
  c10::impl::ForceDispatchKeyGuard guard_;
};

c10::Storage allocate_host(int64_t bytes);
c10::Storage zeros_on_host(int64_t bytes);
/// The contents, followed by zeros if they are fewer than `bytes`.
c10::Storage with_room(c10::Storage contents, int64_t bytes);
c10::Storage copy_on_host(const c10::Storage& source);
/// `owner`, if any, lives as long as the result.
c10::Storage borrow_host(void* data, int64_t bytes, std::shared_ptr<void> owner = nullptr);

at::Tensor host_tensor(c10::Storage storage, c10::ScalarType dtype, c10::IntArrayRef sizes,
                       c10::IntArrayRef strides, int64_t offset = 0);

struct KernelRun {
  c10::SmallVector<at::Tensor, 4> operands;
  std::vector<c10::IValue> returns;

  /// The tensors among the returns that are no arguments.
  c10::SmallVector<at::Tensor, 2> new_tensors(const Op& op) const;
};

/// Writes into `storages` where the op does. Call it under PlainDispatch.
KernelRun run_kernel(const Signature& signature, c10::ArrayRef<c10::Storage> storages,
                     c10::IntArrayRef offsets, c10::ArrayRef<Literal> numbers);

/// Copies a kernel's result into the layout that the signature promised.
void copy_result(const Signature& signature, const at::Tensor& result, const Layout& layout,
                 const c10::Storage& destination);
/// The same in new memory, or in the result's own if that already fits.
c10::Storage keep_result(const Signature& signature, const at::Tensor& result,
                         const Layout& layout);

Literal to_literal(const c10::Scalar& scalar);
c10::Scalar to_scalar(const Literal& literal);

}  // namespace lazuli::trace
