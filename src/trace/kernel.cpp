#include "trace/kernel.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ScalarOps.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DefaultDtype.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "trace/op.h"

namespace lazuli::trace {
namespace {

c10::impl::LocalDispatchKeySet plain_keys() {
  c10::impl::PODLocalDispatchKeySet keys{};
  keys.set_included(c10::default_included_set);
  keys.set_excluded(c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  return keys;
}

at::Tensor number_tensor(const Literal& number, const Hole& hole) {
  const std::optional<DType> dtype = xla_type(hole.dtype);
  if (!dtype) return at::detail::scalar_tensor_static(to_scalar(number), hole.dtype, c10::kCPU);
  at::Tensor tensor = host_tensor(allocate_host(byte_size(*dtype)), hole.dtype, {}, {});
  number.store(*dtype, tensor.mutable_data_ptr());
  tensor.unsafeGetTensorImpl()->set_wrapped_number(hole.kind == Hole::Kind::wrapped_number);
  return tensor;
}

c10::IValue filling(const Hole& hole, const KernelRun& run, c10::ArrayRef<Literal> numbers) {
  switch (hole.kind) {
    case Hole::Kind::operand:
      return run.operands[hole.index];
    case Hole::Kind::number:
      return to_scalar(numbers[hole.index]);
    case Hole::Kind::generator:
      return at::detail::createCPUGenerator(numbers[hole.index].integer());
    default:
      return number_tensor(numbers[hole.index], hole);
  }
}

bool lies_as(const at::Tensor& result, const Layout& layout) {
  for (size_t i = 0; i < layout.sizes.size(); ++i) {
    if (layout.sizes[i] > 1 && result.strides()[i] != layout.strides[i]) return false;
  }
  return result.storage_offset() == 0 && !result.is_conj() && !result.is_neg() &&
         static_cast<int64_t>(result.storage().nbytes()) == layout.bytes;
}

bool has_form(const at::Tensor& result, const Layout& layout) {
  return result.defined() && result.scalar_type() == layout.dtype && result.sizes() == layout.sizes;
}

}  // namespace

PlainDispatch::PlainDispatch() : guard_(plain_keys()) {}

c10::Storage allocate_host(int64_t bytes) {
  // Weights are streamed through at each step, which is a tenth faster from huge pages.
  constexpr int64_t huge_page = 2 << 20;
  c10::Allocator* const allocator = c10::GetCPUAllocator();
  // An aligned allocation misses malloc's cache for the thread, and takes longer than a tiny op.
  constexpr int64_t tiny = 960;
  constexpr uintptr_t line = 64;
  void* block = bytes > 0 && bytes <= tiny ? std::malloc(bytes + line) : nullptr;
  if (block != nullptr) {
    void* const data =
        static_cast<char*>(block) + (line - reinterpret_cast<uintptr_t>(block) % line);
    return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
            c10::DataPtr(data, block, std::free, c10::kCPU), allocator, true};
  }
  if (bytes < huge_page || posix_memalign(&block, huge_page, bytes) != 0)
    return {c10::Storage::use_byte_size_t(), bytes, allocator, true};
  madvise(block, bytes, MADV_HUGEPAGE);
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
          c10::DataPtr(block, block, std::free, c10::kCPU), allocator, true};
}

c10::Storage zeros_on_host(int64_t bytes) {
  c10::Storage storage = allocate_host(bytes);
  if (bytes > 0) std::memset(storage.mutable_data(), 0, bytes);
  return storage;
}

c10::Storage with_room(c10::Storage contents, int64_t bytes) {
  if (std::cmp_equal(contents.nbytes(), bytes)) return contents;
  c10::Storage storage = zeros_on_host(bytes);
  std::copy_n(static_cast<const char*>(contents.data()), contents.nbytes(),
              static_cast<char*>(storage.mutable_data()));
  return storage;
}

c10::Storage copy_on_host(const c10::Storage& source) {
  c10::Storage storage = allocate_host(static_cast<int64_t>(source.nbytes()));
  if (source.nbytes() > 0) std::memcpy(storage.mutable_data(), source.data(), source.nbytes());
  return storage;
}

c10::Storage borrow_host(void* data, int64_t bytes, std::shared_ptr<void> owner) {
  const auto drop = [](void* held) { delete static_cast<std::shared_ptr<void>*>(held); };
  return {c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
          c10::DataPtr(data, new std::shared_ptr<void>(std::move(owner)), drop, c10::kCPU)};
}

at::Tensor host_tensor(c10::Storage storage, c10::ScalarType dtype, c10::IntArrayRef sizes,
                       c10::IntArrayRef strides, int64_t offset) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

c10::SmallVector<at::Tensor, 2> KernelRun::new_tensors(const Op& op) const {
  c10::SmallVector<at::Tensor, 2> tensors;
  for (size_t i = 0; i < returns.size(); ++i) {
    if (op.returned_arguments[i] >= 0) continue;
    if (returns[i].isTensor()) {
      tensors.push_back(returns[i].toTensor());
    } else {
      for (const c10::IValue& item : returns[i].toListRef()) tensors.push_back(item.toTensor());
    }
  }
  return tensors;
}

KernelRun run_kernel(const Signature& signature, c10::ArrayRef<c10::Storage> storages,
                     c10::IntArrayRef offsets, c10::ArrayRef<Literal> numbers) {
  KernelRun run{.returns = signature.arguments};
  for (size_t i = 0; i < signature.operands.size(); ++i) {
    const Signature::Operand& operand = signature.operands[i];
    const at::Tensor& tensor = run.operands.emplace_back(
        host_tensor(storages[operand.input], operand.dtype, operand.view.sizes,
                    operand.view.strides, offsets[i]));
    if (operand.view.conjugate) tensor._set_conj(true);
    if (operand.view.negative) tensor._set_neg(true);
  }
  std::vector<c10::IValue>& stack = run.returns;
  for (const Hole& hole : signature.holes) {
    c10::IValue& argument = stack[hole.argument];
    if (hole.item < 0) {
      argument = filling(hole, run, numbers);
    } else {
      if (argument.is(signature.arguments[hole.argument])) argument = argument.toList().copy();
      argument.toList().set(hole.item, filling(hole, run, numbers));
    }
  }
  signature.op->handle.callBoxed(stack);
  return run;
}

void copy_result(const Signature& signature, const at::Tensor& result, const Layout& layout,
                 const c10::Storage& destination) {
  // Some kernels, such as pixel_unshuffle's, take a shortcut to an empty result and misshape it.
  if (hlo::product(layout.sizes) == 0) return;
  const bool default_changed = signature.default_dtype != c10::get_default_dtype_as_scalartype();
  if (!has_form(result, layout) && !(default_changed && result.sizes() == layout.sizes)) {
    bug(text(signature.op->name, " was to give ", describe(layout.dtype, layout.sizes),
             ", but gave ",
             result.defined() ? describe(result.scalar_type(), result.sizes().vec()) : "nothing"));
  }
  host_tensor(destination, layout.dtype, layout.sizes, layout.strides).copy_(result);
}

c10::Storage keep_result(const Signature& signature, const at::Tensor& result,
                         const Layout& layout) {
  if (has_form(result, layout) && result.has_storage() && lies_as(result, layout) &&
      result.storage().use_count() == 1) {
    return result.storage();
  }
  c10::Storage storage = allocate_host(layout.bytes);
  copy_result(signature, result, layout, storage);
  return storage;
}

Literal to_literal(const c10::Scalar& scalar) {
  if (scalar.isFloatingPoint()) return scalar.toDouble();
  if (scalar.isBoolean()) return scalar.toBool();
  if (scalar.type() == c10::kUInt64) return scalar.toUInt64();
  if (!scalar.isComplex()) return scalar.toLong();
  return Literal::complex(scalar.toComplexDouble().real(), scalar.toComplexDouble().imag());
}

c10::Scalar to_scalar(const Literal& literal) {
  switch (literal.category()) {
    case Category::boolean:
      return literal.truth();
    case Category::integer:
      return literal.integer();
    case Category::floating:
      return literal.real();
    default:
      return c10::complex<double>(literal.real(), literal.imag());
  }
}

}  // namespace lazuli::trace
