// Ops that fail unless a tensor says otherwise.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Values assert_async(Value truth, const std::string& message) {
  require(truth.count() == 1, "one element");
  check(cast(truth, DType::pred), Raises::runtime_error,
        message.empty() ? "Assertion is failed" : message);
  return {};
}

Value checked(Value self, Value ok, const std::string& message) {
  check(ok, Raises::runtime_error, message);
  return self;
}

const Register registered{
    {"_assert_async.msg", assert_async},
    {"_assert_async",
     [](Value truth) {
       return assert_async(truth, "Expected Tensor with single nonzero value, but got zero");
     }},
    {"lazuli::checked", checked},
};

}  // namespace
}  // namespace lazuli::lower
