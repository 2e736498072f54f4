#include "compile/borrowed.h"

#include <ATen/cpu/Utils.h>

#include <algorithm>

#include "compile/narrowing.h"
#include "trace/op.h"

namespace lazuli::compile {
namespace {

using trace::Signature;

int64_t count_of(const Signature::Operand& operand) { return hlo::product(operand.view.sizes); }

/// Below that, the call and the fusions that it breaks cost more than it gains.
bool is_large(const Signature& signature) {
  constexpr int64_t many = 1 << 14;
  return !signature.open && std::ranges::any_of(signature.operands, [](const auto& operand) {
    return count_of(operand) >= many;
  });
}

bool is_among(const Signature& signature, std::initializer_list<std::string_view> names) {
  std::string_view name = signature.op->name;
  if (!name.starts_with("aten::")) return false;
  name.remove_prefix(std::size("aten:"));
  if (name.ends_with('_')) name.remove_suffix(1);
  return std::ranges::find(names, name) != names.end();
}

/// XLA moves whole rows well, and touches no more of the array than the index names.
bool indexes_each_element(const Signature& signature) {
  const Signature::Operand& index = signature.operands[1];
  return std::ranges::count(index.view.strides, 0) == 0 &&
         4 * count_of(index) >= count_of(signature.operands[0]);
}

/// PyTorch's kernel uses VNNI where there is that. A few rows only wait for the memory.
bool gains_from_int8_units(const Signature& signature) {
  constexpr int64_t few_rows = 4;
  return is_among(signature, {"_int_mm"}) && signature.operands[0].view.sizes[0] > few_rows &&
         at::cpu::is_avx512_vnni_supported();
}

}  // namespace

bool program_borrows_kernel(const Signature& signature) {
  if (signature.route != Signature::Route::lowered || !is_large(signature) || narrows_floats())
    return false;
  const c10::ScalarType dtype = signature.operands[0].dtype;
  if (is_among(signature, {"gather", "scatter_add"})) return indexes_each_element(signature);
  if (is_among(signature, {"sum", "mean"})) return dtype == c10::kDouble;
  if (is_among(signature, {"fmod", "remainder"})) return c10::isFloatingType(dtype);
  return gains_from_int8_units(signature) ||
         is_among(signature, {"grid_sampler_2d", "grid_sampler_2d_backward", "topk", "median",
                              "kthvalue", "lgamma", "_fft_c2c", "_fft_r2c", "_fft_c2r"});
}

bool first_tier_borrows_kernel(const Signature& signature) {
  if (!is_large(signature)) return false;
  return gains_from_int8_units(signature) ||
         is_among(signature, {"reflection_pad1d", "reflection_pad2d", "reflection_pad3d",
                              "replication_pad1d", "replication_pad2d", "replication_pad3d"});
}

}  // namespace lazuli::compile
