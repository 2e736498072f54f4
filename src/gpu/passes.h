// The rewrites for NVIDIA's GPUs. compile/pipeline.cpp has their order.
#pragma once

#include "hlo/builder.h"

namespace lazuli::gpu {

using namespace hlo;  // NOLINT(google-build-using-namespace): passes read as mathematics

/// Gives attention in 16 bits to cuDNN's flash kernels. XLA does not check their limits, so this
/// does.
void call_cudnn_attention(Builder& program);

/// cuDNN has none, and XLA knows no other way.
void multiply_out_integer_convolutions(Builder& program);

/// XLA's own kernel selects only a few. For more it sorts, in more passes than our sort takes.
void sort_for_large_top_k(Builder& program);

}  // namespace lazuli::gpu
