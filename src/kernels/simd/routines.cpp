// Built once for each instruction set, with ROUTINES as the name of its table.
#include "kernels/simd/products.h"
#include "kernels/simd/rows.h"

namespace lazuli::kernels {

constinit const Routines ROUTINES{
    .lanes = lanes,
    .panel_width = panel_width,
    .multiply = multiply,
    .multiply_channels = multiply_channels,
    .correlate_channels = correlate_channels,
    .dot_products = dot_products,
    .copy = copy,
    .largest = largest,
    .exponentiate = exponentiate,
    .rescale = rescale,
    .add = add,
};

}  // namespace lazuli::kernels
