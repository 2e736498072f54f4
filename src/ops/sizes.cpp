// The check that open sizes are what they were taken to be.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Value checked_count(Value count, const Dim& a, const Dim& b, const std::string& message) {
  const Values sizes{size_value(a, DType::s64), size_value(b, DType::s64)};
  check(eq(sizes[0], sizes[1]), Raises::runtime_error, message, sizes);
  return count;
}

const Register registered{{"lazuli::checked_count", checked_count}};

}  // namespace
}  // namespace lazuli::lower
