// Looking up rows of a table, singly or in bags, and the gradients.
#include "ops/indices.h"
#include "ops/norms.h"

namespace lazuli::lower {
namespace {

Value embedding(Value weight, Value indices) {
  require(weight.rank() == 2 && !weight.empty(), "a matrix");
  return gather(weight, {0}, {checked_index(indices, weight.dim(0), 0, Raises::index_error)});
}

/// Sums `rows` into `count` rows, as `targets` says. A row without a valid target is left out.
Value sum_into(Dim count, Value targets, Value rows) {
  const Shape shape = joined({count}, pick(rows.shape(), range(targets.rank(), rows.rank())));
  return scatter(full(shape, 0, rows.dtype()), {0}, {targets}, rows, accumulate);
}

/// Divides each row by its own one of the `counts`, unless that is 0.
Value divide_rows(Value rows, Value counts) {
  return rows / unsqueeze(cast(maximum(counts, 1), rows.dtype()), counts.rank());
}

Value without_padding(Value targets, Value indices, int64_t padding) {
  return padding < 0 ? targets : select(eq(indices, padding), -1, targets);
}

Value embedding_backward(Value grad, Value indices, Dim count, int64_t padding, bool by_frequency) {
  require(is_floating(grad.dtype()) && is_index_type(indices.dtype()), "floats and indices");
  const Value rows = reshape(widen(grad), joined(indices.shape(), {grad.dim(-1)}));
  Value table = sum_into(count, without_padding(indices, indices, padding), rows);
  if (by_frequency) table = divide_rows(table, sum_into(count, indices, full_like(indices, 1)));
  return cast(table, grad.dtype());
}

Tensor embedding_renorm(const Tensor& self, Value indices, Value max_norm, double p) {
  require(self.rank() == 2 && is_floating(self.dtype()), "a matrix of floats");
  const Value places = wrapped_index(flatten(indices), self.dim(0), 0);
  const Value rows = widen(gather(self, {0}, {places}));
  const Value norms = p_norm(rows, p, {1}, keep_dims);
  const Value limit = cast(max_norm, norms.dtype());
  const Value shortened = rows * select(norms > limit, limit / (norms + 1e-7), 1);
  return preserving(scatter(self, {0}, {places}, cast(shortened, self.dtype())), self);
}

/// Numbered as the `mode` argument.
enum class Pooling : uint8_t { sum, mean, max };

Pooling pooling(int64_t mode, Value sample_weights) {
  require(mode == 0 || (!sample_weights.defined() && (mode == 1 || mode == 2)), "a known mode");
  return static_cast<Pooling>(mode);
}

/// The bag that each index lies in.
Value bags_of(Value indices, Value offsets) {
  require(indices.rank() == 1 && offsets.rank() == 1, "vectors of indices and offsets");
  require(is_index_type(indices.dtype()) && is_index_type(offsets.dtype()), "s64 or s32");
  return segment_numbers(offsets, indices.count());
}

void check_offsets(Value offsets, Value indices) {
  const Value starts = cast(offsets, DType::s64);
  const Value ends =
      pad_axis(starts, size_value(indices.count(), DType::s64), 0, /*low=*/-1, /*high=*/1);
  check(eq(take(starts, 0, 0), 0) & (starts <= ends), Raises::runtime_error,
        "embedding_bag: offsets have to start at 0, never decrease, and end within the input", {},
        {offsets, {.low = 0, .high = indices.count().bound(), .ascends_from_low = true}});
}

/// The largest element of each bag and column, and the index that it first comes from.
Values pool_largest(Value rows, Value indices, Value bags, Value sizes) {
  const Shape shape{sizes.count(), rows.dim(1)};
  const Value largest =
      scatter(full(shape, lowest(rows.dtype()), rows.dtype()), {0}, {bags}, rows, maximum);
  const Value nowhere = size_value(indices.count(), DType::s64);
  const Value candidates =
      select((rows >= gather(largest, {0}, {bags})) | is_nan(rows), iota(rows.shape(), 0), nowhere);
  const Value first = scatter(broadcast_to(nowhere, shape), {0}, {bags}, candidates, minimum);
  const Value filled = unsqueeze(sizes > 0, 1);
  return {select(filled, largest, 0), select(filled, gather(indices, {0}, {first}), 0)};
}

/// Gives the pooled rows, each index's bag, each bag's size, and where the maxima come from. Like
/// the CPU, it leaves empty or zero what the gradient of its mode does not need.
template <bool for_training>
Values embedding_bag(const Tensor& weight, Value indices, Value offsets, Ignored, int64_t mode,
                     Ignored, const Tensor& sample_weights, bool offsets_include_end,
                     int64_t padding) {
  require(weight.rank() == 2 && is_floating(weight.dtype()), "a matrix of floats");
  const Pooling how = pooling(mode, sample_weights);
  const Value all_bags = bags_of(indices, offsets);
  const DType whole = promote_types(indices.dtype(), offsets.dtype());
  const Dim count = offsets_include_end ? offsets.count() - 1 : offsets.count();
  check_offsets(offsets, indices);
  checked_index(indices, weight.dim(0), 0, Raises::runtime_error);
  const Value bags = without_padding(all_bags, indices, padding);
  Value rows = widen(gather(weight, {0}, {indices}));

  if (how == Pooling::sum) {
    bool direct = weight.dtype() != DType::f64 && weight.strides()[1] == 1 && padding < 0;
    if (sample_weights.defined()) {
      require(sample_weights.type() == Type{weight.dtype(), indices.shape()}, "a weight per index");
      rows = rows * unsqueeze(widen(sample_weights), 1);
      direct = direct && sample_weights.strides()[0] == 1;
    }
    const Value zeros = full({for_training ? count : offsets.count()}, 0, whole);
    return {cast(sum_into(count, bags, rows), weight.dtype()),
            direct ? full({0}, 0, whole) : cast(all_bags, whole), zeros, zeros};
  }
  const Value sizes = sum_into(count, bags, full(bags.shape(), 1, whole));
  const Values pooled = how == Pooling::mean
                            ? Values{divide_rows(sum_into(count, bags, rows), sizes), sizes}
                            : pool_largest(rows, indices, bags, sizes);
  return {cast(pooled[0], weight.dtype()), cast(all_bags, whole), sizes, cast(pooled[1], whole)};
}

Value embedding_bag_backward(Value grad, Value indices, Value offsets, Ignored, Value sizes,
                             Value sources, Dim count, bool by_frequency, int64_t mode, bool sparse,
                             Value sample_weights, int64_t padding) {
  require(grad.rank() == 2 && is_floating(grad.dtype()) && !sparse, "a dense matrix of floats");
  const Pooling how = pooling(mode, sample_weights);
  Value g = widen(grad);
  if (how == Pooling::max) {
    const Value targets = select(unsqueeze(sizes > 0, 1), sources, -1);
    const Value zeros = full({count, g.dim(1)}, 0, g.dtype());
    return cast(put_along(zeros, 0, targets, g, accumulate), grad.dtype());
  }
  require(!by_frequency, "no scaling by frequency, which the CPU does in a way of its own");
  if (how == Pooling::mean) g = divide_rows(g, sizes);
  const Value bags = bags_of(indices, offsets);
  Value rows = gather(g, {0}, {bags});
  if (sample_weights.defined()) rows = rows * unsqueeze(widen(sample_weights), 1);
  const Value targets = select(bags < size_value(g.dim(0), DType::s64), indices, -1);
  return cast(sum_into(count, without_padding(targets, indices, padding), rows), grad.dtype());
}

Value sample_weights_backward(Value grad, Value weight, Value indices, Value offsets, Ignored,
                              int64_t mode, int64_t padding) {
  require(mode == 0 && grad.rank() == 2 && weight.rank() == 2, "matrices, pooled by their sum");
  require(is_floating(grad.dtype()) && grad.dtype() == weight.dtype(), "floats of one type");
  const Value rows = widen(gather(grad, {0}, {bags_of(indices, offsets)}));
  const Value slopes = sum(rows * widen(gather(weight, {0}, {indices})), {1});
  return cast(select(eq(indices, padding), 0, slopes), grad.dtype());
}

const Register registered{
    {"embedding", embedding},
    {"embedding_dense_backward", embedding_backward},
    {"embedding_renorm", embedding_renorm},
    {"_embedding_bag", embedding_bag<true>},
    {"_embedding_bag_forward_only", embedding_bag<false>},
    {"_embedding_bag_backward", embedding_bag_backward},
    {"_embedding_bag_per_sample_weights_backward", sample_weights_backward},
};

}  // namespace
}  // namespace lazuli::lower
