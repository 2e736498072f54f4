// Built once for each instruction set, with ROUTINES as the name of its table.
#include "cpu/kernels/simd/cells.h"
#include "cpu/kernels/simd/elements.h"
#include "cpu/kernels/simd/extremes.h"
#include "cpu/kernels/simd/formulas.h"
#include "cpu/kernels/simd/narrow.h"
#include "cpu/kernels/simd/norms.h"
#include "cpu/kernels/simd/products.h"
#include "cpu/kernels/simd/rows.h"
#include "cpu/kernels/simd/sums.h"
#include "cpu/kernels/simd/winograd.h"

namespace lazuli::kernels {

constinit const Routines ROUTINES{
    .lanes = lanes,
    .panel_width = panel_width,
    .multiply = multiply,
    .multiply_channels = multiply_channels,
    .correlate_channels = correlate_channels,
    .dot_products = dot_products,
    .narrow_dots = narrow_dots,
    .copy = copy,
    .widen = widen,
    .largest = largest,
    .find_extreme = find_extreme,
    .column_extremes = column_extremes,
    .exponentiate = exponentiate,
    .rescale = rescale,
    .add = add,
    .map = map,
    .normalize = normalize,
    .normalize_back = normalize_back,
    .run_steps = run_steps,
    .element_function = element_function,
    .conversion = conversion,
    .move_grid = move_grid,
    .sum_row = sum_row,
    .sum_rows = sum_rows,
    .sum_columns = sum_columns,
    .choose_maxima = choose_maxima,
    .step_cell = step_cell,
    .step_cell_back = step_cell_back,
    .winograd = {transform<4, 4, spread_input>, transform<3, 4, spread_filter>,
                 transform<2, 4, spread_output>, transform<4, 2, collect_output>,
                 transform<4, 3, collect_filter>},
};

}  // namespace lazuli::kernels
