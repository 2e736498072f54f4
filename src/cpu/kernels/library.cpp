#include "cpu/kernels/library.h"

#include <dlfcn.h>

#include <cstring>

#include "base/error.h"

namespace lazuli::kernels {
namespace {

template <class Function = void>
Function* find(const std::string& name) {
  static void* const library = dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  return reinterpret_cast<Function*>(library != nullptr ? dlsym(library, name.c_str()) : nullptr);
}

void* function_of(const Elementary& how) {
  static const auto found = [] {
    const int64_t lanes = routines().lanes;
    std::array<std::array<void*, 2>, Elementary::functions.size()> all{};
    for (size_t i = 0; i < all.size(); ++i) {
      const auto named = [&](char type, int64_t width) {
        // "u10" is the variant that is within 1 ulp.
        return find(text("Sleef_", Elementary::functions[i].name, type, width, "_u10",
                         lanes == 16 ? "avx512f" : "avx2"));
      };
      all[i] = {named('f', lanes), named('d', lanes / 2)};
    }
    return all;
  }();
  return found.at(how.function).at(how.is_double);
}

struct Blas {
  using Size = const int32_t*;
  using Doubles = const double*;
  using Multiply = void(const char*, const char*, Size, Size, Size, Doubles, Doubles, Size, Doubles,
                        Size, Doubles, double*, Size);

  static const Blas& get() {
    static const Blas blas;
    return blas;
  }

  Multiply* multiply = find<Multiply>("dgemm_");
  /// Returns the calling thread's previous limit.
  int (*limit_threads)(int) = find<int(int)>("MKL_Set_Num_Threads_Local");
};

/// How the BLAS, whose matrices are by columns, is told about the transpose of one of ours.
std::pair<char, int32_t> transposed(const Strided<4>& matrix, int64_t rows, int64_t columns) {
  const auto [row_stride, column_stride] = std::pair(matrix.strides[2], matrix.strides[3]);
  if (column_stride == 1) return {'N', rows == 1 ? columns : row_stride};
  return {'T', columns == 1 ? rows : column_stride};
}

}  // namespace

bool has_function(const Elementary& how) { return function_of(how) != nullptr; }

void apply(const Elementary& how, const void* a, const void* b, void* result, const Team& team) {
  // Doubles pass through the routine as pairs of floats.
  const int64_t words = how.is_double != 0 ? 2 : 1;
  std::array<std::array<float, 16>, 2> repeated{};
  std::array<Stream, 2> operands{
      {{static_cast<const float*>(a), -1}, {static_cast<const float*>(b != nullptr ? b : a), -1}}};
  for (size_t i = 0; i < operands.size(); ++i) {
    if (how.is_scalar[i] == 0) continue;
    for (size_t j = 0; j < repeated[i].size(); j += words)
      std::memcpy(&repeated[i][j], operands[i].data, words * sizeof(float));
    operands[i] = {repeated[i].data(), 0};
  }
  void* const function = function_of(how);
  const Split shares(words * how.count, team.tasks_for(64 * words * how.count), 16);
  team.for_each(shares.count(), [&](int64_t share) {
    routines().map(function, operands[0], operands[1], static_cast<float*>(result),
                   shares[share].start, shares[share].size);
  });
}

bool has_double_product() {
  return Blas::get().multiply != nullptr && Blas::get().limit_threads != nullptr;
}

void multiply_doubles(const Product& product, const double* a, const double* b, double* c,
                      const Team& team) {
  const Sizes sizes = product.sizes;
  const int64_t batch = product.outer * product.inner;
  const int64_t work = 2 * batch * sizes.rows * sizes.columns * sizes.depth;
  Split rows(sizes.rows, 1, 16);
  Split columns(sizes.columns, 1, 16);
  make_tiles(rows, columns, batch, team.tasks_for(work, 1), /*packs_both=*/true);
  const auto a_form = transposed(product.a, sizes.rows, sizes.depth);
  const auto b_form = transposed(product.b, sizes.depth, sizes.columns);
  team.share(batch * rows.count() * columns.count(), work, [&](int64_t task) {
    const Range j = columns[take_digit(task, columns.count())];
    const Range i = rows[take_digit(task, rows.count())];
    const int64_t outer = task / product.inner;
    const int64_t inner = task % product.inner;
    const auto small = [](int64_t size) { return static_cast<int32_t>(size); };
    const std::array counts{small(j.size), small(i.size), small(sizes.depth), small(sizes.columns)};
    constexpr double one = 1;
    constexpr double zero = 0;
    const int limit = Blas::get().limit_threads(1);  // or its own threads would fight with XLA's
    Blas::get().multiply(&b_form.first, &a_form.first, counts.data(), &counts[1], &counts[2], &one,
                         b + product.b.at({outer, inner, 0, j.start}), &b_form.second,
                         a + product.a.at({outer, inner, i.start, 0}), &a_form.second, &zero,
                         c + (task * sizes.rows + i.start) * sizes.columns + j.start, &counts[3]);
    Blas::get().limit_threads(limit);
  });
}

}  // namespace lazuli::kernels
