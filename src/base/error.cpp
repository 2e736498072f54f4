#include "base/error.h"

namespace lazuli {

void decline(std::string_view unmet) { throw Declined(text("the lowering needs: ", unmet)); }

void bug(std::string_view what) {
  throw Error(text("Internal error in Lazuli, please report it: ", what));
}

}  // namespace lazuli
