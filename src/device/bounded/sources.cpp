// Where open sizes come from. Each op here counts on the device, and is then composed of ops that
// are told their result's size.
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/nonzero_static.h>
#include <ATen/ops/zeros.h>

#include <deque>

#include "base/settings.h"
#include "device/bounded/arguments.h"
#include "device/bounded/bounded.h"
#include "device/compat/symbolic_sizes.h"
#include "device/record.h"
#include "device/storage.h"
#include "run/runtime.h"
#include "trace/kernel.h"

namespace lazuli::device::bounded {
namespace {

using at::Tensor;
using Indices = c10::List<std::optional<Tensor>>;

bool sources_are_on() {
  if (const std::optional<bool> chosen = sources_chosen()) return *chosen;
  std::string words = text(':', text_setting("XLA_EXPERIMENTAL").value_or(""), ':');
  for (char& letter : words) {
    letter =
        std::isalnum(letter) != 0 || letter == '_' ? static_cast<char>(std::tolower(letter)) : ':';
  }
  return std::ranges::any_of(
      std::array{":nonzero:", ":masked_select:", ":masked_scatter:", ":unique:"},
      [&](const char* word) { return words.find(word) != std::string::npos; });
}

/// It knows which value it has counted.
struct MaskCount final : Count {
  MaskCount(const trace::CellPtr& cell, const Tensor& mask)
      : cell(cell), view(view_of(mask)), dtype(mask.scalar_type()) {}

  bool counts_the_same(const MaskCount& other) const {
    return cell == other.cell && dtype == other.dtype && view.sizes == other.view.sizes &&
           view.strides == other.view.strides && view.offset == other.view.offset;
  }

  c10::weak_intrusive_ptr<trace::Cell> cell;
  OpenView view;
  c10::ScalarType dtype;
};

/// How many elements are not zero. `x[mask]` and `y[mask]` get the same size, and need no check.
Dim count_nonzero(const Tensor& mask) {
  constexpr size_t remembered = 16;
  thread_local std::deque<std::weak_ptr<MaskCount>> recent;
  const auto count = std::make_shared<MaskCount>(
      [&] {
        const auto lock = run::Runtime::of(mask.device().index()).lock();
        return slot_of(mask.storage()).cell;
      }(),
      mask);
  for (const std::weak_ptr<MaskCount>& entry : recent) {
    const std::shared_ptr<MaskCount> earlier = entry.lock();
    if (earlier && earlier->counts_the_same(*count)) return current(size_of(earlier));
  }
  count->holder = mask.count_nonzero(hlo::range(mask.dim()));
  count->bound = dim_of(mask.sym_numel()).bound();
  recent.push_front(count);
  if (recent.size() > remembered) recent.pop_back();
  return open_size(count);
}

Tensor positions(const Tensor& mask) {
  return at::nonzero_static_symint(mask, symbolic(count_nonzero(mask)), 0);
}

Tensor selected(const Tensor& self, const Tensor& mask) {
  Indices indices;
  for (const Tensor& column : positions(mask).unbind(1)) indices.push_back(column);
  return self.index(indices);
}

std::optional<Returns> nonzero(const trace::Op&, Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (self.dim() == 0) return std::nullopt;
  return Returns{positions(self).t().contiguous().t()};  // the CPU's strides
}

std::optional<Returns> masked_select(const trace::Op&, Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const Tensor& mask = arguments[1].toTensor();
  if (mask.scalar_type() != at::kBool || mask.device() != self.device()) return std::nullopt;
  require_broadcast(self, mask);
  const auto sizes = compat::broadcast_sizes(self.sym_sizes(), mask.sym_sizes());
  if (sizes.empty()) return std::nullopt;
  return Returns{selected(self.expand_symint(sizes), mask.expand_symint(sizes))};
}

bool is_mask(const std::optional<Tensor>& index) {
  return index && index->defined() && index->scalar_type() == at::kBool;
}

/// The same call, with each mask among the indices replaced by the positions that it selects.
std::optional<Returns> index_by_positions(const trace::Op& op, Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const std::vector<std::optional<Tensor>> given = arguments[1].toOptionalTensorVector();
  if (!self.is_xla() || std::ranges::none_of(given, is_mask)) return std::nullopt;
  Indices indices;
  for (const std::optional<Tensor>& index : given) {
    if (!is_mask(index)) {
      indices.push_back(index);
      continue;
    }
    const auto first = static_cast<int64_t>(indices.size());
    if (index->dim() == 0 || first + index->dim() > self.dim()) return std::nullopt;
    for (int64_t axis = 0; axis < index->dim(); ++axis) {
      if (!assume_equal(dim_of(self.sym_size(first + axis)), dim_of(index->sym_size(axis)))) {
        return std::nullopt;
      }
    }
    for (const Tensor& column : positions(index->to(self.device())).unbind(1))
      indices.push_back(column);
  }
  std::vector<c10::IValue> changed(arguments.begin(), arguments.end());
  changed[1] = std::move(indices);
  return device::record(op, changed);
}

/// The lowering needs no count for a mask that is the only index.
std::optional<Returns> put_by_positions(const trace::Op& op, Arguments arguments) {
  const auto is_given = [](const c10::IValue& index) {
    return index.isTensor() && index.toTensor().defined();
  };
  if (std::ranges::count_if(arguments[1].toListRef(), is_given) < 2) return std::nullopt;
  return index_by_positions(op, arguments);
}

/// What the `unique` ops give, from a vector whose equal elements lie side by side. `origins`, if
/// defined, says where in `self` each of those came from.
Returns runs_of(const Tensor& self, const Tensor& grouped, const Tensor& origins,
                bool wants_inverse, bool wants_counts) {
  const c10::TensorOptions whole = self.options().dtype(at::kLong);
  const Tensor places = at::arange(grouped.sym_numel(), whole);
  const Tensor before = grouped.index_select(0, places.sub(1).clamp_min(0));
  const Tensor starts = grouped.ne(before).logical_or(places.eq(0));
  const Tensor values = selected(grouped, starts);
  const Tensor runs = starts.cumsum(0).sub(1);
  Returns returns{values, at::empty({0}, whole), at::empty({0}, whole)};
  if (wants_inverse) {
    returns[1] =
        (origins.defined() ? runs.scatter(0, origins, runs) : runs).view_symint(self.sym_sizes());
  }
  if (wants_counts) {
    returns[2] = at::zeros_symint(values.sym_sizes(), whole)
                     .index_add(0, runs, runs.new_ones_symint(runs.sym_sizes()));
  }
  return returns;
}

std::optional<Returns> unique(const trace::Op&, Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (self.is_complex()) return std::nullopt;
  const auto [sorted, origins] = self.flatten().sort();
  const bool wants_counts = arguments[3].toBool();
  return runs_of(self, sorted, origins, arguments[2].toBool() || wants_counts, wants_counts);
}

std::optional<Returns> unique_consecutive(const trace::Op&, Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (self.is_complex() || !arguments[3].isNone()) return std::nullopt;
  return runs_of(self, self.flatten(), {}, arguments[1].toBool(), arguments[2].toBool());
}

}  // namespace

std::optional<bool>& sources_chosen() {
  thread_local std::optional<bool> chosen;
  return chosen;
}

std::optional<Returns> try_as_source(const trace::Op& op, Arguments arguments) {
  using Source = std::optional<Returns> (*)(const trace::Op&, Arguments);
  static const std::unordered_map<std::string, Source> sources{
      {"aten::nonzero", nonzero},
      {"aten::masked_select", masked_select},
      {"aten::index", index_by_positions},
      {"aten::index_put", put_by_positions},
      {"aten::index_put_", put_by_positions},
      {"aten::_index_put_impl_", put_by_positions},
      {"aten::_unique2", unique},
      {"aten::unique_consecutive", unique_consecutive},
  };
  const auto source = sources.find(op.name);
  if (source == sources.end() || op.parameters.back().is_out || !sources_are_on() ||
      dim_of(arguments[0].toTensor().sym_numel()) == 0) {
    return std::nullopt;
  }
  const trace::PlainDispatch plain;
  return source->second(op, arguments);
}

// The elements are put in place on the host, since a program that did it would hold the real size.
Tensor declare(const Tensor& tensor, int64_t dim, int64_t bound, c10::Device device) {
  const trace::PlainDispatch plain;
  const int64_t axis = c10::maybe_wrap_dim(dim, tensor.dim(), /*wrap_scalar=*/false);
  const hlo::Ints real = tensor.sizes().vec();
  TORCH_CHECK_VALUE(real[axis] >= 1 && real[axis] <= bound, "bounded(): the size along dim ", dim,
                    " is ", real[axis], ", but has to be from 1 to the bound, ", bound, ".");
  hlo::Ints room = real;
  room[axis] = bound;
  const Tensor staged = at::zeros(room, tensor.options().device(at::kCPU));
  staged.view(-1).narrow(0, 0, tensor.numel()).view(real).copy_(tensor);

  auto count = std::make_shared<Count>();
  count->least = 1;
  count->bound = bound;
  count->value = real[axis];
  count->holder = at::empty({}, at::kLong).fill_(real[axis]).to(device);
  return contiguous_view(staged.to(device), with_dim(hlo::shape_of(real), axis, open_size(count)));
}

}  // namespace lazuli::device::bounded
