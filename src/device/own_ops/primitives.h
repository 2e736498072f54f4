// The few ops of our own that factories and random distributions are composed from. Each has a CPU
// kernel for the interpreter, and a lowering in src/ops that gives the same bits.
#pragma once

#include <ATen/core/Tensor.h>

namespace lazuli::device {

/// 0, 1, ..., `count` - 1, as int64.
at::Tensor iota(int64_t count, c10::Device device);

/// Floats or doubles in [0, 1). `key` is an int64 scalar, and decides the draw and its device.
at::Tensor uniform(const at::Tensor& key, c10::SymIntArrayRef size, at::ScalarType dtype);

/// int64s among the `count` that begin at `first`. A `count` of 0 stands for 2^64.
at::Tensor random_integers(const at::Tensor& key, c10::SymIntArrayRef size, int64_t first,
                           uint64_t count);

/// A contiguous copy of `self`, which fails with `message` unless `ok` is true everywhere.
at::Tensor checked(const at::Tensor& self, const at::Tensor& ok, std::string_view message);

}  // namespace lazuli::device
