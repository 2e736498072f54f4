#include "run/shards.h"

#include <set>

#include "compile/backend.h"
#include "compile/narrowing.h"
#include "lower/tensor.h"
#include "run/executor.h"
#include "trace/kernel.h"

namespace lazuli::run {

using compile::resting_type;
using hlo::Ints;

namespace {

at::Tensor row_major(c10::Storage storage, DType dtype, const Ints& sizes) {
  return trace::host_tensor(std::move(storage), trace::torch_type(dtype), sizes,
                            lower::dense_strides(sizes, hlo::range(std::ssize(sizes))));
}

at::Tensor as_stored(c10::Storage storage, const trace::Layout& layout) {
  const hlo::Type type = layout.stored_type();
  return row_major(std::move(storage), type.dtype, hlo::bounds(type.shape));
}

at::Tensor empty_shard(const trace::Layout& layout, const hlo::Sharding& sharding) {
  const hlo::Type type = resting_type(layout);
  const Ints sizes = sharding.shard_sizes(hlo::bounds(type.shape));
  return row_major(trace::allocate_host(hlo::product(sizes) * byte_size(type.dtype)), type.dtype,
                   sizes);
}

/// The elements that the two have in common, as a view of each.
std::pair<at::Tensor, at::Tensor> overlap(at::Tensor whole, at::Tensor shard, const Ints& tile) {
  for (int64_t axis = 0; axis < whole.dim(); ++axis) {
    whole = whole.slice(axis, tile[axis] * shard.size(axis), (tile[axis] + 1) * shard.size(axis));
    shard = shard.narrow(axis, 0, whole.size(axis));
  }
  return {whole, shard};
}

}  // namespace

const trace::Shards& on_all_devices(trace::Cell& cell) {
  if (cell.shards) return *cell.shards;
  const trace::PlainDispatch plain;
  const pjrt::Client& client = Backend::get().client();
  const at::Tensor whole = as_stored(on_host(cell), *cell.layout);
  trace::Shards shards{cell.layout->sharding};
  if (!shards.sharding) shards.sharding = std::make_shared<hlo::Sharding>(whole.dim());
  const at::Tensor shard = empty_shard(*cell.layout, *shards.sharding);
  for (int64_t device = 0; device < std::ssize(client.devices()); ++device) {
    const auto [from, to] = overlap(whole, shard, shards.sharding->tile(device));
    if (to.numel() < shard.numel()) std::memset(shard.mutable_data_ptr(), 0, shard.nbytes());
    to.copy_(from);
    shards.buffers.push_back(
        client.upload(client.devices()[device],
                      {shard.mutable_data_ptr(), resting_type(*cell.layout).dtype, shard.sizes()}));
  }
  cell.shards = std::make_shared<trace::Shards>(std::move(shards));
  cell.host = {};
  cell.buffer = nullptr;
  cell.one_memory = false;
  return *cell.shards;
}

at::Tensor download_shard(const trace::Cell& cell, int64_t device) {
  at::Tensor shard = empty_shard(*cell.layout, *cell.shards->sharding);
  cell.shards->buffers.at(device)->download(shard.mutable_data_ptr(), shard.nbytes());
  return shard;
}

int64_t shard_bytes(const trace::Cell& cell) {
  const hlo::Type type = resting_type(*cell.layout);
  return hlo::product(cell.shards->sharding->shard_sizes(hlo::bounds(type.shape))) *
         byte_size(type.dtype);
}

c10::Storage assemble(const trace::Cell& cell) {
  TORCH_CHECK(!cell.shards->is_manual,
              "A manually sharded tensor has other values on each device, so it cannot be read, "
              "nor given to an op that runs on the host. Call disable_manual_sharding first.");
  const trace::PlainDispatch plain;
  c10::Storage storage = trace::allocate_host(cell.layout->bytes);
  const at::Tensor whole = as_stored(storage, *cell.layout);
  std::set<Ints> done;
  for (int64_t device = 0; device < std::ssize(cell.shards->buffers); ++device) {
    const Ints tile = cell.shards->sharding->tile(device);
    if (!done.insert(tile).second) continue;
    const auto [to, from] = overlap(whole, download_shard(cell, device), tile);
    to.copy_(from);
  }
  return storage;
}

}  // namespace lazuli::run
