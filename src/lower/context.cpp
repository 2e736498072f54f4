#include "lower/context.h"

#include <utility>

#include "hlo/reduction.h"

namespace lazuli::lower {
namespace {
thread_local Context* innermost = nullptr;
}

Context::Context(DType default_float)
    : default_float(default_float), outer_(std::exchange(innermost, this)) {}

Context::~Context() { innermost = outer_; }

Context& Context::current() {
  if (innermost == nullptr) bug("a lowering ran outside a Context");
  return *innermost;
}

void check(Value ok, Raises raises, std::string message, const Values& details) {
  if (ok.empty()) return;
  Check made{any(~ok, all_axes(ok)), {}, raises, std::move(message)};
  for (const Value& detail : details) {
    const Value wide = cast(detail, DType::s64);
    made.details.push_back(
        wide.rank() == 0 ? wide : max(select(ok, lowest(DType::s64), wide), all_axes(ok)));
  }
  Context::current().checks.push_back(std::move(made));
}

void require_number(Value number, std::function<bool(const Literal&)> holds) {
  const Instruction& source = number.instruction();
  if (source.opcode == opcode::number) {
    Context::current().preconditions.push_back({source.index, std::move(holds)});
  } else if (source.elements.size() == 1) {
    require(holds(source.elements[0]), "a number in range");
  }
}

Value checked_cast(Value number, DType dtype) {
  require_number(number, [dtype](const Literal& value) { return value.fits(dtype); });
  return cast(number, dtype);
}

}  // namespace lazuli::lower
