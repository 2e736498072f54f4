#include "cpu/kernels/routines.h"

#include "base/error.h"
#include "base/settings.h"

namespace lazuli::kernels {
namespace {

const Routines* choose() {
  enum Choice : uint8_t { automatic, avx2, none };
  const size_t choice = choice_setting("XLA_CPU_KERNELS", {"auto", "avx2", "none"});
  if (choice == none) return nullptr;
#ifdef __x86_64__
  if (choice == automatic && __builtin_cpu_supports("avx512f")) return &avx512f_routines;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("f16c"))
    return &avx2_routines;
#endif
  return nullptr;
}

const Routines* chosen() {
  static const Routines* const best = choose();
  return best;
}

}  // namespace

bool available() { return chosen() != nullptr; }

bool has_bf16_products() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

const Routines& routines() {
  if (!available()) bug("a program calls kernels that this processor lacks");
  return *chosen();
}

}  // namespace lazuli::kernels
