#include <ATen/ExpandUtils.h>
#include <ATen/OpMathType.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include <map>

#include "device/sparse/sparse.h"

namespace lazuli::device::sparse {
namespace {

using at::Tensor;
using Arguments = c10::ArrayRef<c10::IValue>;
using Result = std::optional<Tensor>;

bool is_dense(const Tensor& tensor) { return tensor.layout() == c10::kStrided; }

bool go_together(const Tensor& dense, const Tensor& other) {
  return dense.is_xla() && is_dense(dense) && dense.device() == other.device() &&
         dense.dtype() == other.dtype() && dense.is_floating_point();
}

bool is_sparse_matrix(const Tensor& tensor) {
  const c10::Layout layout = tensor.layout();
  return (layout == c10::kSparse || layout == c10::kSparseCsr || layout == c10::kSparseCsc) &&
         tensor.dim() == 2 && tensor.sparse_dim() == 2;
}

struct Entries {
  explicit Entries(const Tensor& matrix) {
    if (matrix.layout() == c10::kSparse) {
      rows = matrix._indices()[0];
      columns = matrix._indices()[1];
      values = matrix._values();
      return;
    }
    const auto [starts, plain] = indices_of(matrix);
    rows = at::searchsorted(starts.slice(0, 1), at::arange(plain.size(0), plain.options()),
                            /*out_int32=*/false, /*right=*/true);
    columns = plain;
    values = matrix.values();
    if (matrix.layout() == c10::kSparseCsc) std::swap(rows, columns);
  }

  /// A few entries at a time, so that their terms never take much more memory than the result.
  Tensor times(const Tensor& dense, int64_t height) const {
    constexpr int64_t most_terms = 1 << 22;
    const int64_t width = dense.size(1);
    const int64_t at_once = std::max(most_terms / std::max<int64_t>(width, 1), height + 1);
    const Tensor wide = dense.to(at::toOpMathType(dense.scalar_type()));
    Tensor sums = at::zeros({height, width}, wide.options());
    for (int64_t start = 0; start < values.size(0); start += at_once) {
      const auto part = [&](const Tensor& all) { return all.slice(0, start, start + at_once); };
      sums.index_add_(0, part(rows),
                      wide.index_select(0, part(columns)).mul_(part(values).unsqueeze(1)));
    }
    return sums.to(dense.scalar_type());
  }

  Tensor rows, columns, values;
};

Result product(const Tensor& a, const Tensor& b) {
  if (a.dim() != 2 || b.dim() != 2 || a.size(1) != b.size(0)) return std::nullopt;
  if (go_together(b, a) && is_sparse_matrix(a)) return Entries(a).times(b, a.size(0));
  if (!go_together(a, b) || !is_sparse_matrix(b)) return std::nullopt;
  Entries transposed(b);
  std::swap(transposed.rows, transposed.columns);
  return transposed.times(a.t(), b.size(1)).t().contiguous();
}

Result mm(Arguments given) { return product(given[0].toTensor(), given[1].toTensor()); }

Result mv(Arguments given) {
  const Tensor& vector = given[1].toTensor();
  const Result column = vector.dim() == 1 && is_dense(vector)
                            ? product(given[0].toTensor(), vector.unsqueeze(1))
                            : std::nullopt;
  return column ? Result(column->squeeze(1)) : std::nullopt;
}

Result addmv_in_place(Arguments given) {
  const Tensor& self = given[0].toTensor();
  const c10::Scalar beta = given[3].toScalar();
  const Result result = go_together(self, given[1].toTensor()) ? mv(given.slice(1)) : std::nullopt;
  if (!result || self.sizes() != result->sizes()) return std::nullopt;
  return (beta.equal(0) ? self.zero_() : self.mul_(beta)).add_(*result, given[4].toScalar());
}

Result addmm(Arguments given) {
  const Tensor& self = given[0].toTensor();
  const c10::Scalar beta = given[3].toScalar();
  const c10::Scalar alpha = given[4].toScalar();
  Result result = go_together(self, given[1].toTensor()) ? mm(given.slice(1)) : std::nullopt;
  if (!result || !at::is_expandable_to(self.sizes(), result->sizes())) return std::nullopt;
  if (!alpha.equal(1)) result->mul_(alpha);
  return beta.equal(0) ? *result : result->add_(self, beta);
}

bool is_entries_of(const Tensor& dense, const Tensor& entries) {
  return entries.layout() == c10::kSparse && go_together(dense, entries) &&
         dense.sizes() == entries.sizes() && entries.sparse_dim() > 0;
}

c10::List<std::optional<Tensor>> places_of(const Tensor& entries) {
  c10::List<std::optional<Tensor>> places;
  for (const Tensor& along_one_axis : entries._indices().unbind()) places.push_back(along_one_axis);
  return places;
}

template <bool InPlace>
Result add(Arguments given) {
  const Tensor& entries = given[1].toTensor();
  if (!is_entries_of(given[0].toTensor(), entries)) return std::nullopt;
  const Tensor sum = InPlace ? given[0].toTensor() : given[0].toTensor().clone();
  const Tensor terms = entries._values().mul(given[2].toScalar());
  return entries.sparse_dim() == 1 ? sum.index_add_(0, entries._indices()[0], terms)
                                   : sum.index_put_(places_of(entries), terms, /*accumulate=*/true);
}

Result sparse_mask(Arguments given) {
  const Tensor& dense = given[0].toTensor();
  const Tensor& mask = given[1].toTensor();
  if (!is_entries_of(dense, mask) || !mask.is_coalesced()) return std::nullopt;
  return at::_sparse_coo_tensor_unsafe(mask._indices().clone(), dense.index(places_of(mask)),
                                       mask.sizes(), mask.options(), /*is_coalesced=*/true);
}

Result to_dense(Arguments given) {
  const Tensor& entries = given[0].toTensor();
  if (!given[1].isNone()) return std::nullopt;
  return add<true>(
      {at::zeros(entries.sizes(), entries.options().layout(c10::kStrided)), entries, 1});
}

}  // namespace

Shortcut shortcut_for(const std::string& name) {
  static const std::map<std::string, Shortcut> all{{"aten::mm", mm},
                                                   {"aten::mv", mv},
                                                   {"aten::addmv_", addmv_in_place},
                                                   {"aten::addmm", addmm},
                                                   {"aten::add.Tensor", add<false>},
                                                   {"aten::add_.Tensor", add<true>},
                                                   {"aten::sparse_mask", sparse_mask},
                                                   {"aten::_to_dense", to_dense}};
  const auto found = all.find(name);
  return found == all.end() ? nullptr : found->second;
}

}  // namespace lazuli::device::sparse
