#include "pjrt/subnormals.h"

#include <cfenv>

#include "base/error.h"
#include "pjrt/imports.h"

namespace lazuli::pjrt {
namespace {

int set_rounding_without_flushing(int rounding) {
  fesetmode(FE_DFL_MODE);
  return std::fesetround(rounding);
}

}  // namespace

void keep_subnormals(const std::string& library_path) {
  if (!redirect_import(library_path, "fesetround",
                       reinterpret_cast<void*>(set_rounding_without_flushing))) {
    throw Error(
        text("The CPU plugin ", library_path,
             " would flush tiny numbers to zero, and this "
             "build of it cannot be kept from that. Install the one that torch_xla asks for."));
  }
}

}  // namespace lazuli::pjrt
