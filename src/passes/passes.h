// The rewrites that serve every target. compile/pipeline.cpp has their order.
#pragma once

#include "hlo/builder.h"

namespace lazuli::passes {

using namespace hlo;  // NOLINT(google-build-using-namespace): passes read as mathematics

/// Gives each open size its bound. By now the lowerings have masked all padding that matters.
void fix_sizes(Builder& program);

/// Moves transposes past the instructions that do not care about the order of axes, so that they
/// meet and cancel. That is how a network stays channels-last from one convolution to the next.
void sink_transposes(Builder& program);

/// Expands the composites of hlo/layers, and keeps the products and reductions in them whole.
void expand_layers(Builder& program);
/// Leaves plain StableHLO.
void expand_composites(Builder& program);

/// Takes the sum of an array that is zero but for one class of each sample without a pass over it.
/// So the gradient of a cross entropy is never stored.
void sum_one_hots(Builder& program);

/// XLA's stops just short of 1, which would leave GELU a slope for all negative numbers.
void saturate_erf(Builder& program);

/// A plain comparison of unsigned integers is what XLA can give to a radix sort.
void sort_by_integer_keys(Builder& program);

/// Every way of multiplying loses digits over very many terms, so such products are made in parts.
void split_long_products(Builder& program);

/// XLA writes an update into an array while it is still computing that update. It notices if the
/// update reads the array itself, but not if a reshape lies between the two, and then reads
/// elements that it has already overwritten. This puts a barrier before each update that might.
void protect_overwrites(Builder& program);

/// XLA and LLVM rewrite arithmetic as if floats were real numbers. This hides the pairs that they
/// would merge, such as `log(exp(x))` and `a / b / c`, and the products that would be fused into an
/// addition. Each instruction then rounds and overflows by itself, and gives the same bits in every
/// fusion that repeats it.
void keep_arithmetic_as_written(Builder& program);

/// How many bits of f32 operands an accelerator keeps in products and convolutions.
enum class Precision : uint8_t { fastest, high, highest };
void set_precision(Builder& program, Precision precision);

}  // namespace lazuli::passes
