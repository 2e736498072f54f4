#include "device/own_ops/sharding.h"

#include <torch/library.h>

#include "compile/backend.h"
#include "device/storage.h"
#include "lower/tensor.h"
#include "run/runtime.h"
#include "run/shards.h"
#include "trace/kernel.h"

namespace lazuli::device {

using trace::Cell;

namespace {

hlo::Ints order_of(const at::Tensor& tensor) { return lower::memory_order(tensor.strides().vec()); }

bool shows_stored_shape(const at::Tensor& tensor, const trace::Layout& layout) {
  return covers_storage(tensor) && tensor.scalar_type() == layout.dtype &&
         hlo::pick(tensor.sizes().vec(), order_of(tensor)) ==
             hlo::bounds(layout.stored_type().shape);
}

trace::CellPtr cell_of(const at::Tensor& tensor) {
  const run::Runtime::Lock lock = run::Runtime::of(0).lock();
  return slot_of(tensor.storage()).cell;
}

at::Tensor only_compiled(const at::Tensor&, c10::IntArrayRef, c10::IntArrayRef, c10::IntArrayRef,
                         c10::IntArrayRef) {
  TORCH_CHECK(false, "Manual sharding works only inside a program that XLA has partitioned.");
}

}  // namespace

void mark_sharding(const at::Tensor& tensor, const hlo::ShardingPtr& sharding) {
  TORCH_CHECK(covers_storage(tensor), "Only a tensor that shows all of its storage can be marked.");
  if (tensor.numel() == 0) return;
  const trace::PlainDispatch plain;
  trace::LayoutPtr layout =
      trace::dense_layout(tensor.scalar_type(), tensor.sizes().vec(), tensor.strides().vec());
  if (sharding) {
    layout = trace::sharded_layout(
        *layout, std::make_shared<hlo::Sharding>(sharding->transposed(order_of(tensor))));
  }
  run::Runtime& runtime = run::Runtime::of(0);
  trace::Slot& slot = slot_of(tensor.storage());
  run::Runtime::Lock lock = runtime.lock();
  const Cell& old = *slot.cell;
  if (old.layout->hash == layout->hash && (sharding || !trace::split_of(old))) return;
  if (old.state == Cell::State::blank) {
    slot.cell = c10::make_intrusive<Cell>(std::move(layout), Cell::State::blank, old.born);
    return;
  }
  // What has yet to leave the host goes straight to the devices that need it.
  c10::Storage on_host = old.state == Cell::State::ready && sharding ? old.host : c10::Storage();
  lock.unlock();
  if (on_host) return runtime.upload(slot, std::move(layout), std::move(on_host));
  const at::Tensor moved = make_tensor(make_blank_data(std::move(layout), 0));
  moved.copy_(tensor);
  lock.lock();
  slot.cell = slot_of(moved.storage()).cell;
}

hlo::ShardingPtr sharding_of(const at::Tensor& tensor) {
  const run::Runtime::Lock lock = run::Runtime::of(0).lock();
  const Cell& cell = *slot_of(tensor.storage()).cell;
  const hlo::ShardingPtr stored = trace::sharding_of(cell);
  if (!stored || !shows_stored_shape(tensor, *cell.layout)) return nullptr;
  return std::make_shared<hlo::Sharding>(stored->transposed(hlo::inverse(order_of(tensor))));
}

void inherit_sharding(const at::Tensor& blank, const at::Tensor& model) {
  if (!blank.is_xla() || !model.is_xla() || !compile::Backend::get().is_partitioned()) return;
  const hlo::ShardingPtr sharding = sharding_of(model);
  if (sharding && sharding->is_split()) mark_sharding(blank, sharding);
}

std::pair<hlo::Sharding, std::vector<at::Tensor>> read_shards(const at::Tensor& tensor) {
  const trace::PlainDispatch plain;
  const bool is_stored = [&] {
    const trace::CellPtr cell = cell_of(tensor);
    const run::Runtime::Lock lock = run::Runtime::of(0).lock();
    return cell->state != Cell::State::blank && shows_stored_shape(tensor, *cell->layout);
  }();
  const at::Tensor source = is_stored ? tensor : tensor.clone();
  const hlo::Ints to_dimensions = hlo::inverse(order_of(source));
  run::Runtime& runtime = run::Runtime::of(0);
  run::Runtime::Lock lock = runtime.lock();
  const trace::CellPtr cell = runtime.compute(lock, slot_of(source.storage()));
  const trace::Shards& shards = run::on_all_devices(*cell);
  std::vector<at::Tensor> pieces;
  for (int64_t device = 0; device < std::ssize(shards.buffers); ++device) {
    const at::Tensor piece = run::download_shard(*cell, device);
    const at::Tensor typed = trace::xla_type(tensor.scalar_type())
                                 ? piece.to(tensor.scalar_type())
                                 : piece.view(tensor.scalar_type());
    pieces.push_back(typed.permute(to_dimensions));
  }
  return {shards.sharding->transposed(to_dimensions), std::move(pieces)};
}

// `dimensions[i]` is the dimension that the mesh's axis `axes[i]` splits.
TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  m.def(
      "own_shard(Tensor self, int[] mesh, int[] devices, int[] dimensions, int[] axes) -> Tensor");
  m.def(
      "join_shards(Tensor self, int[] mesh, int[] devices, int[] dimensions, int[] axes) -> "
      "Tensor");
}

TORCH_LIBRARY_IMPL(lazuli, CPU, m) {
  m.impl("own_shard", only_compiled);
  m.impl("join_shards", only_compiled);
}

}  // namespace lazuli::device
