// Matrix products and convolutions. Results have the operands' type.
#pragma once

#include <optional>

#include "hlo/reduction.h"

namespace lazuli::hlo {

struct ProductSizes {
  int64_t batch = 1, rows = 1, columns = 1, depth = 1;
};

struct DotAxes {
  Ints a_contracting, b_contracting, a_batch, b_batch;

  Ints a_free(Value a) const;
  Ints b_free(Value b) const;
  Shape shape(Value a, Value b) const;
  ProductSizes sizes(Value a, Value b) const;
};

/// The composite that `dot` makes.
struct Product {
  static constexpr std::string_view name = "lazuli.product";
  DotAxes axes;
  DType dtype{};

  Values expand(const Values& operands) const;
  /// As elementwise products and a sum.
  Value as_sum(Value a, Value b) const;
};

/// The result has the batch axes, then the other axes of `a`, then those of `b`.
/// `dtype` may name a wider type to accumulate and return the products in.
Value dot(Value a, Value b, DotAxes axes, std::optional<DType> dtype = {});
/// [..., m, k] times [..., k, n], with equal batch axes.
Value matmul(Value a, Value b, std::optional<DType> dtype = {});

/// Which axis of an array plays which role in a convolution. For a kernel, `batch` is the axis of
/// output features and `feature` that of input features.
struct ConvolutionAxes {
  int64_t batch = 0, feature = 1;
  Ints spatial;
};

struct Convolution {
  ConvolutionAxes input, kernel, output;
  Window window;  // over the spatial axes; its sizes are taken from the kernel
  int64_t feature_groups = 1, batch_groups = 1;
};

Value convolution(Value input, Value kernel, const Convolution& how);

}  // namespace lazuli::hlo
