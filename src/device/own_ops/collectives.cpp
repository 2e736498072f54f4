// The exchanges between replicas (torch_xla/_distributed/group.py). Unless XLA has collectives of
// its own (ops/collectives.cpp), a compiled step calls these kernels from inside its one program,
// and the interpreter runs them too.
//
// Each takes a `turn`, which it resets. That write chains the exchanges in the order of their
// calls, whatever XLA's scheduler would prefer. A turn of 0 means that the data is not real: it is
// the dummy data from which result sizes are learnt, or an earlier op has failed. Then nothing is
// sent.
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros.h>
#include <torch/library.h>

#include <cstring>
#include <torch/csrc/distributed/c10d/GroupRegistry.hpp>

#include "trace/layout.h"

namespace lazuli::device {
namespace {

using Tensors = std::vector<at::Tensor>;

/// What each replica tells the others first. Gloo aborts, or mixes data up, if their calls differ.
struct Announcement {
  uint64_t hash = 0;
  uint64_t balance = 0;  // these add up to 0
  std::array<char, 112> description{};
};

at::Tensor bytes_of(const at::Tensor& contiguous) {
  return contiguous.as_strided({contiguous.numel()}, {1}).view(at::kByte);
}

std::string describe(const at::Tensor& tensor) {
  return trace::describe(tensor.scalar_type(), tensor.sizes().vec());
}

std::string describe(at::TensorList tensors) {
  std::vector<std::string> each;
  for (const at::Tensor& tensor : tensors) each.push_back(describe(tensor));
  return each.size() == 1 ? each[0] : text(each.size(), " tensors: ", each);
}

class Peers {
 public:
  explicit Peers(std::string_view group)
      : gloo_(c10d::resolve_process_group(std::string(group))->getBackend(c10::kCPU)) {}

  int64_t rank() const { return gloo_->getRank(); }
  int64_t size() const { return gloo_->getSize(); }

  /// Unless the turn is 0, checks that all replicas make this call, and waits for `start`'s work.
  template <class Start>
  void exchange(const at::Tensor& turn, const std::string& call, Start start,
                uint64_t balance = 0) const {
    if (std::exchange(*turn.mutable_data_ptr<int64_t>(), 0) == 0) return;
    agree(call, balance);
    await(call, start(*gloo_));
  }

 private:
  void await(const std::string& call, const c10::intrusive_ptr<c10d::Work>& work) const {
    try {
      work->wait();
    } catch (const std::exception& error) {
      C10_THROW_ERROR(DistBackendError,
                      text("Rank ", rank(), " of its group waited in vain in ", call.substr(0, 200),
                           ". Another replica has ended, or did not make this call in time "
                           "(XLA_COLLECTIVE_TIMEOUT). Gloo says: ",
                           error.what()));
    }
  }

  void agree(const std::string& call, uint64_t balance) const {
    constexpr auto length = static_cast<int64_t>(sizeof(Announcement));
    Announcement mine{hash_of(call).low(), balance};
    call.copy(mine.description.data(), mine.description.size() - 1);
    at::Tensor sent = at::empty({length}, at::kByte);
    at::Tensor received = at::empty({size() * length}, at::kByte);
    std::memcpy(sent.mutable_data_ptr(), &mine, length);
    await(call, gloo_->_allgather_base(received, sent));
    const auto* all = static_cast<const Announcement*>(received.const_data_ptr());
    uint64_t total = 0;
    for (int64_t other = 0; other < size(); ++other) {
      TORCH_CHECK(all[other].hash == mine.hash, "The replicas' collectives do not match: rank ",
                  rank(), " of the group called ", mine.description.data(), ", but rank ", other,
                  " called ", all[other].description.data(), ".");
      total += all[other].balance;
    }
    TORCH_CHECK(total == 0, "The replicas' collectives do not match: in ", call,
                ", one sends another number of rows than its receiver expects.");
  }

  c10::intrusive_ptr<c10d::Backend> gloo_;
};

at::Tensor joined(at::TensorList tensors) {
  Tensors flat;
  for (const at::Tensor& tensor : tensors) flat.push_back(tensor.reshape({-1}));
  return at::cat(flat);
}

Tensors parted(const at::Tensor& flat, at::TensorList like) {
  Tensors parts;
  int64_t start = 0;
  for (const at::Tensor& tensor : like) {
    parts.push_back(flat.narrow(0, start, tensor.numel()).view(tensor.sizes()));
    start += tensor.numel();
  }
  return parts;
}

/// The same numbers, in a type that Gloo adds.
at::Tensor summable(const at::Tensor& flat) {
  if (flat.is_complex()) return at::view_as_real(flat);
  if (flat.is_floating_point()) return flat.itemsize() == 1 ? flat.to(at::kFloat) : flat;
  return flat.scalar_type() == at::kInt ? flat : flat.to(at::kLong);
}

Tensors all_sum(const at::Tensor& turn, at::TensorList tensors, std::string_view group,
                c10::IntArrayRef /*replicas*/) {
  const at::Tensor flat = joined(tensors);
  Tensors sums{summable(flat)};
  Peers(group).exchange(turn, text("all_reduce of ", describe(tensors)),
                        [&](c10d::Backend& gloo) { return gloo.allreduce(sums); });
  return parted(flat.is_complex() ? flat : sums[0].to(flat.scalar_type()), tensors);
}

Tensors broadcast(const at::Tensor& turn, at::TensorList tensors, int64_t root,
                  std::string_view group, c10::IntArrayRef /*replicas*/) {
  const at::Tensor flat = joined(tensors);
  Tensors bytes{bytes_of(flat)};
  c10d::BroadcastOptions options;
  options.rootRank = root;
  Peers(group).exchange(turn, text("broadcast from rank ", root, " of ", describe(tensors)),
                        [&](c10d::Backend& gloo) { return gloo.broadcast(bytes, options); });
  return parted(flat, tensors);
}

at::Tensor all_gather(const at::Tensor& turn, const at::Tensor& tensor, std::string_view group,
                      c10::IntArrayRef /*replicas*/) {
  const Peers peers(group);
  at::Tensor stacked =
      at::zeros(hlo::joined({peers.size()}, tensor.sizes().vec()), tensor.options());
  at::Tensor sent = bytes_of(joined(tensor));
  at::Tensor received = bytes_of(stacked);
  peers.exchange(turn, text("all_gather of ", describe(tensor)),
                 [&](c10d::Backend& gloo) { return gloo._allgather_base(received, sent); });
  return stacked;
}

at::Tensor all_to_all(const at::Tensor& turn, const at::Tensor& tensor, c10::IntArrayRef sent,
                      c10::IntArrayRef received, std::string_view group,
                      c10::IntArrayRef /*replicas*/) {
  const Peers peers(group);
  const hlo::Ints row = tensor.sizes().slice(1).vec();
  const int64_t row_bytes = hlo::product(row) * static_cast<int64_t>(tensor.itemsize());
  const auto link = [](int64_t from, int64_t to, int64_t rows) {
    return hash_of(text(from, '>', to, ':', rows)).low();
  };
  hlo::Ints bytes_sent;
  hlo::Ints bytes_received;
  int64_t rows = 0;
  uint64_t balance = 0;
  for (int64_t other = 0; other < peers.size(); ++other) {
    bytes_sent.push_back(sent.at(other) * row_bytes);
    bytes_received.push_back(received.at(other) * row_bytes);
    rows += received[other];
    balance += link(peers.rank(), other, sent[other]) - link(other, peers.rank(), received[other]);
  }
  at::Tensor result = at::zeros(hlo::joined({rows}, row), tensor.options());
  at::Tensor input = bytes_of(joined(tensor));
  at::Tensor output = bytes_of(result);
  peers.exchange(
      turn, text("all_to_all with rows of ", trace::describe(tensor.scalar_type(), row)),
      [&](c10d::Backend& gloo) {
        return gloo.alltoall_base(output, input, bytes_received, bytes_sent);
      },
      balance);
  return result;
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  m.def("all_sum(Tensor(a!) turn, Tensor[] tensors, str group, int[] replicas) -> Tensor[]");
  m.def(
      "broadcast(Tensor(a!) turn, Tensor[] tensors, int root, str group, int[] replicas) -> "
      "Tensor[]");
  m.def("all_gather(Tensor(a!) turn, Tensor tensor, str group, int[] replicas) -> Tensor");
  m.def(
      "all_to_all(Tensor(a!) turn, Tensor tensor, int[] sent, int[] received, str group, int[] "
      "replicas) -> "
      "Tensor");
}

TORCH_LIBRARY_IMPL(lazuli, CPU, m) {
  m.impl("all_sum", all_sum);
  m.impl("broadcast", broadcast);
  m.impl("all_gather", all_gather);
  m.impl("all_to_all", all_to_all);
}

}  // namespace lazuli::device
