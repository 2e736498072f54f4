// Products of some rows with a large weight, as in a short request. Packing the weight would take
// as long as the product, and keeping it packed would double its memory. So this computes the
// transpose: the rows are packed, and the weight streams past them from where it lies.
#pragma once

#include "cpu/kernels/product.h"

namespace lazuli::kernels {

bool is_best_flipped(const Product& product);
void multiply_flipped(const Product& product, const float* a, const void* b, float* c,
                      const Team& team);

}  // namespace lazuli::kernels
