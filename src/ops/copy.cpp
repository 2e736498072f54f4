// Copies, conversions and fills.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Tensor copy(const Tensor& self, Value source) {
  return preserving(broadcast_to(cast(source, self.dtype()), self.shape()), self);
}

Tensor clone(const Tensor& self, std::optional<MemoryFormat> format) {
  return preserving(self, self, format);
}

Tensor fill(const Tensor& self, Value number) {
  require(number.rank() == 0, "a 0-d value");
  return copy(self, checked_cast(number, self.dtype()));
}

Tensor zero(const Tensor& self) { return preserving(full_like(self, 0), self); }

const Register registered{
    {"copy", copy, {.ignores_self = true}},        {"clone", clone},
    {"fill.Scalar", fill, {.ignores_self = true}}, {"fill.Tensor", fill, {.ignores_self = true}},
    {"zero", zero, {.ignores_self = true}},
};

}  // namespace
}  // namespace lazuli::lower
