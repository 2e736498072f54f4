#include "compile/narrowing.h"

#include "base/settings.h"
#include "compile/preferences.h"

namespace lazuli::compile {
namespace {

struct Narrowing {
  DType floats = DType::f32;
  DType doubles = DType::f64;

  bool operator==(const Narrowing&) const = default;
};

Narrowing asked_for() {
  if (flag_setting("XLA_USE_BF16")) return {DType::bf16, DType::bf16};
  if (flag_setting("XLA_USE_F16")) return {DType::f16, DType::f16};
  if (flag_setting("XLA_DOWNCAST_BF16")) return {DType::bf16, DType::f32};
  return {};
}

std::atomic<bool> is_settled = false;

const Narrowing& settled() {
  static const Narrowing narrowing = [] {
    const Narrowing asked = asked_for();
    if (asked != Narrowing()) prefer_precision(Precision::fastest);
    is_settled = true;
    return asked;
  }();
  return narrowing;
}

}  // namespace

bool narrows_floats() { return settled() != Narrowing(); }

bool narrowing_is_outdated() { return is_settled && settled() != asked_for(); }

hlo::Type resting_type(const trace::Layout& layout) {
  hlo::Type type = layout.stored_type();
  if (layout.sizes.empty()) return type;  // in bf16, an optimizer's step count would stop at 256
  if (layout.dtype == c10::kFloat) type.dtype = settled().floats;
  if (layout.dtype == c10::kDouble) type.dtype = settled().doubles;
  return type;
}

}  // namespace lazuli::compile
