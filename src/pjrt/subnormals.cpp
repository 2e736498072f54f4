#include "pjrt/subnormals.h"

#include <cfenv>

#include "pjrt/imports.h"

namespace lazuli::pjrt {
namespace {

int set_rounding_without_flushing(int rounding) {
  fesetmode(FE_DFL_MODE);
  return std::fesetround(rounding);
}

}  // namespace

void keep_subnormals(const std::string& library_path) {
  redirect_import(library_path, "fesetround",
                  reinterpret_cast<void*>(set_rounding_without_flushing));
}

}  // namespace lazuli::pjrt
