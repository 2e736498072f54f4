// One row of a layer norm, and of its gradients.
#pragma once

#include "cpu/kernels/simd/vector.h"

namespace lazuli::kernels {
namespace {

inline void normalize(const float* x, float center, float scale, const float* weight,
                      const float* bias, float* y, int64_t count) {
  for_each_vector(count, [&](int64_t i, auto access) {
    const Vector normal = (access.load(x + i) - center) * scale;
    access.store(y + i, normal * access.load(weight + i) + access.load(bias + i));
  });
}

inline void normalize_back(const NormGradient& given, int64_t count) {
  constexpr int64_t stretch = 1024;
  const NormGradient row = given;  // or each store might change it
  const float center = *row.center;
  const float scale = *row.scale;
  double sum = 0;
  double moment = 0;
  for (int64_t start = 0; start < count; start += stretch) {
    Vector sums{};
    Vector moments{};
    for_each_vector(count - start < stretch ? count - start : stretch, [&](int64_t j, auto access) {
      const int64_t i = start + j;
      const Vector grad = access.load(row.grad + i);
      const Vector normal = access.keep((access.load(row.input + i) - center) * scale, 0);
      const Vector weighted = grad * access.load(row.weight + i);
      sums += weighted;
      moments += weighted * normal;
      access.store(row.grad_weight + i, access.load(row.grad_weight + i) + grad * normal);
      access.store(row.grad_bias + i, access.load(row.grad_bias + i) + grad);
    });
    sum += total(sums);
    moment += total(moments);
  }
  const auto mean = static_cast<float>(sum / static_cast<double>(count));
  const auto slope = static_cast<float>(moment / static_cast<double>(count));
  for_each_vector(count, [&](int64_t i, auto access) {
    const Vector normal = (access.load(row.input + i) - center) * scale;
    const Vector weighted = access.load(row.grad + i) * access.load(row.weight + i);
    access.store(row.grad_input + i, (weighted - mean - normal * slope) * scale);
  });
}

}  // namespace
}  // namespace lazuli::kernels
