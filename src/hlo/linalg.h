// Factorisations of the matrices in the last two axes, and Fourier transforms. All take f32, f64
// and the complex types only.
#pragma once

#include "hlo/movement.h"

namespace lazuli::hlo {

/// The lower factor, from the lower triangle. Its upper triangle is unspecified, and a matrix that
/// is not positive definite gives NaN.
Value cholesky(Value a);

struct Triangular {
  bool lower = true;
  bool unit_diagonal = false;
  bool on_left = true;  // a x = b, and otherwise x a = b
};

/// The batch axes of `a` and `b` are equal.
Value triangular_solve(Value a, Value b, Triangular how);

/// As LAPACK's geqrf: R with the reflectors below it, and the reflectors' scales.
Values householder_qr(Value a);
/// As LAPACK's orgqr: the first columns of the reflectors' product, in the shape of `reflectors`.
Value householder_product(Value reflectors, Value scales);

/// The ascending eigenvalues and the eigenvectors of a Hermitian matrix, from its lower triangle.
/// They have about seven right digits, whatever the type.
Values eigh(Value a);

/// Over the last `count` axes, at most 3. The inverse divides by the number of elements.
Value fft(Value x, int64_t count, bool inverse);
/// The first half of the spectrum of real numbers, along the last axis.
Value real_fft(Value x);
Value inverse_real_fft(Value half_spectrum, int64_t length);

}  // namespace lazuli::hlo
