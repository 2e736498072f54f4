// The rewrites for XLA's CPU plugin. compile/pipeline.cpp has their order.
#pragma once

#include "hlo/builder.h"

namespace lazuli::cpu {

using namespace hlo;  // NOLINT(google-build-using-namespace): passes read as mathematics

// These call the kernels in kernels/, where one suits. That ties a program to this process.

/// Convolutions, attention, layer norm, softmax, max pooling and recurrences.
void call_layer_kernels(Builder& program);
/// The elementwise functions that XLA computes one element at a time.
void call_library_functions(Builder& program);
void call_product_kernels(Builder& program);
/// Long sums and extremes, running totals and sorts.
void call_line_kernels(Builder& program);
/// Concatenations along the last axis, for which XLA would choose a part for each element.
void call_join_kernel(Builder& program);
/// A large update that is computed from several parts of the array that it goes into, as in a
/// stencil. XLA would copy each of those parts first. Also a small update of a large array, which
/// XLA would copy for each reader, and convert whole if it holds 16-bit floats.
void call_paste_kernel(Builder& program);
/// Gives the elementwise updates that end a program, an optimizer's above all, to one call. XLA
/// would compile a loop for each result, which is half the work of compiling a training step, and
/// would pass over the memory once for each.
void gather_updates(Builder& program);

// These leave plain StableHLO, in the forms that XLA's CPU compiler is best at.

/// Expands layers in f32, with windows as slices and attention in small blocks.
void unroll_layers(Builder& program);
/// XLA makes a loop of many small products, which fuses with nothing.
void spell_out_small_products(Builder& program);
/// XLA turns a long reduction into scalar loops over an operand that it has written out first. A
/// short one fuses with what computes its operand, and vectorises across the axes inside it. So a
/// large reduction over adjacent axes starts with a short one over a few rows.
void reduce_in_stages(Builder& program);
/// XLA computes an array again for each of the overlapping slices that read it. Over the rounds of
/// a stencil that grows exponentially, so such an array is stored.
void store_what_stencils_read(Builder& program);
/// Extends the compiler's own `exp`, `log` and `rsqrt`, which know only normal numbers.
void reach_subnormals(Builder& program);

}  // namespace lazuli::cpu
