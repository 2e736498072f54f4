// Tensors that are made from numbers alone, as ordinary ops on a vector of indices. The numbers
// thus become inputs of the program, and only the sizes are compiled in.
#include <ATen/TensorOperators.h>
#include <ATen/native/RangeUtils.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/complex.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>

#include "device/own_ops/primitives.h"

namespace lazuli::device {
namespace {

using at::Scalar;
using at::Tensor;
using Dtype = std::optional<at::ScalarType>;
using Layout = std::optional<at::Layout>;
using Device = std::optional<at::Device>;
using Flag = std::optional<bool>;

/// An `out` that has the right number of elements keeps its shape.
Tensor& store(const Tensor& vector, Tensor& out) {
  if (out.numel() != vector.numel()) out.resize_(vector.sizes());
  return out.copy_(vector.view(out.sizes()));
}

/// `start + step * indices`, in doubles if `precise`. Floats come out as if rounded from doubles
/// too, because the numbers are split into a coarse part, whose sums are exact, and a small rest.
Tensor progression(const Tensor& indices, double start, double step, bool precise) {
  const Tensor i = indices.to(precise ? at::kDouble : at::kFloat);
  const double reach = std::abs(start) + std::abs(step) * static_cast<double>(indices.numel());
  if (precise || !std::isnormal(reach)) return i * step + start;
  const double grid = std::ldexp(1.0, std::ilogb(reach) - 22);
  const double fine_start = std::fmod(start, grid);
  const double fine_step = std::fmod(step, grid);
  return (i * (step - fine_step) + (start - fine_start)) + (i * fine_step + fine_start);
}

Tensor& store_range(const Scalar& start, const Scalar& step, int64_t count, Tensor& out) {
  const at::ScalarType dtype = out.scalar_type();
  TORCH_CHECK_NOT_IMPLEMENTED(!out.is_complex() && dtype != at::kBool,
                              "\"arange\" not implemented for '", dtype, "'");
  const Tensor indices = iota(count, out.device());
  if (dtype == at::kDouble)
    return store(progression(indices, start.toDouble(), step.toDouble(), true), out);
  if (out.is_floating_point()) {
    // Counted from the element nearest to 0, which would otherwise be left with a rounding error.
    const double stride = step.toDouble();
    const double origin =
        std::clamp(std::round(-start.toDouble() / stride), 0.0, static_cast<double>(count));
    return store(progression(indices - static_cast<int64_t>(origin),
                             std::fma(origin, stride, start.toDouble()), stride, false),
                 out);
  }
  return store((step.equal(1) ? indices : indices * step.toLong()) + start.toLong(), out);
}

Tensor& arange_out(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  const int64_t count = out.scalar_type() == at::kLong
                            ? at::native::compute_arange_size<int64_t>(start, end, step)
                            : at::native::compute_arange_size<double>(start, end, step);
  return store_range(start, step, count, out);
}

/// Unlike `arange`, it includes the end.
Tensor& range_out(const Scalar& start, const Scalar& end, const Scalar& step, Tensor& out) {
  const auto read = [&](const Scalar& number) {
    return out.is_floating_point() ? number.toDouble() : std::trunc(number.toDouble());
  };
  at::native::arange_check_bounds(read(start), read(end), read(step));
  const Scalar count = (read(end) - read(start)) / read(step) + 1;
  return store_range(start, step, count.toLong(), out);
}

/// Each half is counted from its own end, so that both ends are exact.
Tensor evenly_spaced(double start, double end, int64_t steps, const Tensor& out) {
  const at::ScalarType part = c10::toRealValueType(out.scalar_type());
  const bool precise = part == at::kDouble || !at::isFloatingType(part);
  const Tensor indices = iota(steps, out.device());
  if (steps <= 1) return progression(indices, start, 0, precise);
  const double step = (end - start) / static_cast<double>(steps - 1);
  return at::where(indices < steps / 2, progression(indices, start, step, precise),
                   progression(indices - (steps - 1), end, step, precise));
}

Tensor spaced_like(const Tensor& out, const Scalar& start, const Scalar& end, int64_t steps) {
  TORCH_CHECK(steps >= 0, "number of steps must be non-negative");
  TORCH_CHECK_NOT_IMPLEMENTED(steps <= 1 || out.scalar_type() != at::kBool,
                              "evenly spaced numbers are not implemented for 'Bool'");
  if (!out.is_complex()) return evenly_spaced(start.toDouble(), end.toDouble(), steps, out);
  const c10::complex<double> from = start.toComplexDouble();
  const c10::complex<double> to = end.toComplexDouble();
  return at::complex(evenly_spaced(from.real(), to.real(), steps, out),
                     evenly_spaced(from.imag(), to.imag(), steps, out));
}

Tensor& linspace_out(const Scalar& start, const Scalar& end, int64_t steps, Tensor& out) {
  if (steps <= 1) return store(spaced_like(out, start, end, steps), out);
  // The CPU converts the ends to the result's type first, and refuses those that overflow it.
  const auto converted = [&](const Scalar& number) {
    return at::empty({}, out.options().device(at::kCPU)).fill_(number).item();
  };
  return store(spaced_like(out, converted(start), converted(end), steps), out);
}

Tensor& logspace_out(const Scalar& start, const Scalar& end, int64_t steps, double base,
                     Tensor& out) {
  const bool truncates = steps > 1 && at::isIntegralType(out.scalar_type(), false);
  const Tensor exponents = truncates ? spaced_like(out, start.toLong(), end.toLong(), steps)
                                     : spaced_like(out, start, end, steps);
  return store(at::pow(base, exponents), out);
}

Tensor& eye_out(int64_t rows, int64_t columns, Tensor& out) {
  TORCH_CHECK(rows >= 0, "n must be greater or equal to 0, got ", rows);
  TORCH_CHECK(columns >= 0, "m must be greater or equal to 0, got ", columns);
  out.resize_({rows, columns});
  return out.copy_(iota(rows, out.device()).unsqueeze(1) == iota(columns, out.device()));
}

Tensor& square_eye_out(int64_t size, Tensor& out) { return eye_out(size, size, out); }

/// PyTorch's composite would call a kernel that exists only for its own devices.
Tensor kaiser_window(int64_t length, bool periodic, double beta, Dtype dtype, Layout layout,
                     Device device, Flag) {
  const at::ScalarType type = c10::dtype_or_default(dtype);
  TORCH_CHECK(layout != at::kSparse, "kaiser_window is not implemented for sparse types");
  TORCH_CHECK(at::isFloatingType(type), "kaiser_window expects floating point dtypes, got: ", type);
  TORCH_CHECK(length >= 0,
              "kaiser_window requires non-negative window_length, got window_length=", length);
  const Tensor indices = iota(length, *device).to(type == at::kDouble ? type : at::kFloat);
  if (length <= 1) return (indices + 1).to(type);
  const double middle = static_cast<double>(periodic ? length : length - 1) / 2;
  const Tensor arc = (1 - ((indices - middle) / middle).square()).abs().sqrt();
  return ((arc * beta).i0() / std::cyl_bessel_i(0, std::abs(beta))).to(type);
}

Tensor usual_kaiser_window(int64_t length, bool periodic, Dtype dtype, Layout layout, Device device,
                           Flag pinned) {
  return kaiser_window(length, periodic, 12, dtype, layout, device, pinned);
}

Tensor periodic_kaiser_window(int64_t length, Dtype dtype, Layout layout, Device device,
                              Flag pinned) {
  return usual_kaiser_window(length, true, dtype, layout, device, pinned);
}

template <bool Lower>
Tensor triangle_indices(int64_t rows, int64_t columns, int64_t offset, Dtype dtype, Layout layout,
                        Device device, Flag) {
  at::native::check_args(rows, columns, layout);
  const at::TensorOptions options =
      at::TensorOptions().device(device).dtype(dtype.value_or(at::kLong));
  TORCH_CHECK_NOT_IMPLEMENTED(dtype == std::nullopt || dtype == at::kInt || dtype == at::kLong,
                              "triangle indices are not implemented for '", options.dtype(), "'");
  const int64_t count = Lower
                            ? at::native::get_tril_size(rows, columns, offset)
                            : rows * columns - at::native::get_tril_size(rows, columns, offset - 1);
  if (count == 0) return at::empty({2, 0}, options);
  // Only the rows that have an element in the triangle.
  const int64_t top = Lower ? std::max<int64_t>(-offset, 0) : 0;
  const int64_t bottom = Lower ? rows : std::min(rows, columns - offset);
  const Tensor edges =
      (iota(bottom - top, options.device()) + (top + offset + (Lower ? 1 : 0))).clamp_(0, columns);
  const Tensor ends = (Lower ? edges : columns - edges).cumsum(0);
  const Tensor places = iota(count, options.device());
  const Tensor row = at::searchsorted(ends, places, /*out_int32=*/false, /*right=*/true);
  const Tensor column = places + (Lower ? edges - ends : columns - ends).index_select(0, row);
  return at::stack({row + top, column}).to(options);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("arange.start_out", arange_out);
  m.impl("range.out", range_out);
  m.impl("linspace.out", linspace_out);
  m.impl("logspace.out", logspace_out);
  m.impl("eye.out", square_eye_out);
  m.impl("eye.m_out", eye_out);
  m.impl("kaiser_window", periodic_kaiser_window);
  m.impl("kaiser_window.periodic", usual_kaiser_window);
  m.impl("kaiser_window.beta", kaiser_window);
  m.impl("tril_indices", triangle_indices<true>);
  m.impl("triu_indices", triangle_indices<false>);
}

}  // namespace lazuli::device
