// Copies between the host and the device, and between devices. Each is made when it is asked for,
// so the two sides never share memory.
#include <ATen/EmptyTensor.h>
#include <ATen/ops/_local_scalar_dense_native.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "device/factories.h"
#include "device/record.h"
#include "device/storage.h"
#include "run/executor.h"
#include "run/interruption.h"
#include "run/runtime.h"
#include "trace/kernel.h"

namespace lazuli::device {
namespace {

/// A CPU tensor with the values of one on the device. Only for reading, and only while this lives.
struct HostView {
  explicit HostView(const at::Tensor& source)
      : contents(run::heeding_ctrl_c([&] {
          return run::Runtime::of(source.device().index()).read(slot_of(source.storage()));
        })),
        tensor(trace::host_tensor(contents.storage, source.scalar_type(), source.sizes(),
                                  source.strides(), source.storage_offset())) {
    TORCH_CHECK(
        at::detail::computeStorageNbytes(source.sizes(), source.strides(), source.itemsize(),
                                         source.storage_offset()) <= contents.storage.nbytes(),
        "A tensor of size ", source.sizes(), " reaches beyond its storage of ",
        contents.storage.nbytes(), " bytes.");
    if (source.is_conj()) tensor._set_conj(true);
    if (source.is_neg()) tensor._set_neg(true);
  }

  run::HostContents contents;
  at::Tensor tensor;
};

/// Where a read is a real transfer, a small part of a storage is cut out on the device first.
at::Tensor worth_reading(const at::Tensor& source) {
  constexpr size_t large = 1 << 20;
  const size_t bytes = source.storage().nbytes();
  const bool is_small_part = bytes > large && source.nbytes() < bytes / 2;
  return is_small_part && !run::Executor::current().interprets() ? source.clone() : source;
}

void download(const at::Tensor& destination, const at::Tensor& source) {
  static Metric& time = Metric::named("TransferFromDeviceTime");
  static Metric& bytes = Metric::named("InboundData");
  const HostView view(worth_reading(source));
  const run::accounts::Doing doing(run::accounts::Activity::copying);
  const Clock::time_point start = Clock::now();
  destination.copy_(view.tensor);
  time.add_span(start);
  bytes.add(static_cast<double>(source.nbytes()));
}

void record_copy(const at::Tensor& destination, const at::Tensor& source) {
  static const trace::Op& op =
      *built_in_op(c10::Dispatcher::singleton().findSchemaOrThrow("aten::copy_", ""));
  std::array<c10::IValue, 3> arguments{destination, source, false};
  record(op, arguments);
}

void upload(const at::Tensor& destination, const at::Tensor& source) {
  static Metric& time = Metric::named("TransferToDeviceTime");
  static Metric& bytes = Metric::named("OutboundData");
  run::Runtime& runtime = run::Runtime::of(destination.device().index());
  const bool is_whole = covers_storage(destination);
  if (!is_whole || runtime.may_need_value(slot_of(destination.storage()))) {
    const at::Tensor staged = is_whole ? empty_like(destination, {}, {}, {}, {}, {})
                                       : at::empty(source.sizes(), destination.options());
    upload(staged, source);
    return record_copy(destination, staged);
  }
  const run::accounts::Doing doing(run::accounts::Activity::copying);
  const Clock::time_point start = Clock::now();
  trace::LayoutPtr layout = trace::dense_layout(
      destination.scalar_type(), destination.sizes().vec(), destination.strides().vec());
  c10::Storage contents = trace::allocate_host(layout->bytes);
  trace::host_tensor(contents, layout->dtype, layout->sizes, layout->strides).copy_(source);
  runtime.upload(slot_of(destination.storage()), std::move(layout), std::move(contents));
  time.add_span(start);
  bytes.add(static_cast<double>(destination.nbytes()));
}

at::Tensor& copy(at::Tensor& destination, const at::Tensor& source, bool /*non_blocking*/) {
  if (destination.is_same(source)) return destination;
  const trace::PlainDispatch plain;
  if (source._is_zerotensor()) {
    destination.zero_();
  } else if (!destination.is_xla()) {
    download(destination, source);
  } else if (!source.is_xla()) {
    upload(destination, source);
  } else if (source.device() != destination.device()) {
    upload(destination, HostView(worth_reading(source)).tensor);
  } else {
    if (source.is_complex() && !destination.is_complex() &&
        destination.scalar_type() != c10::kBool) {
      TORCH_WARN_ONCE("Casting complex values to real discards the imaginary part");
    }
    record_copy(destination, source);
  }
  return destination;
}

at::Tensor to_copy(const at::Tensor& self, std::optional<c10::ScalarType> dtype,
                   std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                   std::optional<bool> pin_memory, bool non_blocking,
                   std::optional<c10::MemoryFormat> format) {
  TORCH_CHECK(!layout || layout == self.layout(),
              "to(options) doesn't support converting to a different layout, but got "
              "self.layout being ",
              self.layout(), " and options.layout set as ", *layout);
  at::Tensor result = empty_like(self, dtype, layout, device, pin_memory, format);
  return result.copy_(self, non_blocking);
}

c10::Scalar read_scalar(const at::Tensor& self) {
  static Counter& reads = Counter::named("aten::_local_scalar_dense");
  reads.add();
  return at::native::_local_scalar_dense_cpu(HostView(worth_reading(self)).tensor);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("copy_", copy);
  m.impl("_to_copy", to_copy);
  m.impl("_local_scalar_dense", read_scalar);
}

}  // namespace lazuli::device
