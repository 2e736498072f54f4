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

void check(Value ok, Raises raises, std::string message, const Values& details,
           const Demand& demand) {
  if (ok.empty()) return;
  // One reduction of all arrays together compiles to one kernel; each by itself would take several.
  Values arrays{~ok};
  Values identities{constant(false, DType::pred)};
  for (const Value& detail : details) {
    if (detail.rank() == 0) continue;
    arrays.push_back(select(ok, lowest(DType::s64), cast(detail, DType::s64)));
    identities.push_back(constant(lowest(DType::s64), DType::s64));
  }
  const Values found = reduce(arrays, identities, all_axes(ok), [](Values a, const Values& b) {
    a[0] = a[0] | b[0];
    for (size_t i = 1; i < a.size(); ++i) a[i] = maximum(a[i], b[i]);
    return a;
  });
  Check made{found[0], {}, raises, std::move(message), demand};
  auto next = found.begin() + 1;
  for (const Value& detail : details) {
    made.details.push_back(detail.rank() == 0 ? cast(detail, DType::s64) : *next++);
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
