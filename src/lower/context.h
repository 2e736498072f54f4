// What a lowering may ask about its call, and the checks that it may leave behind.
#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "lower/tensor.h"

namespace lazuli::lower {

/// The Python exception that a failed check raises.
enum class Raises : uint8_t { runtime_error, index_error, value_error };

/// Which integers pass a check.
struct Allowed {
  int64_t low = std::numeric_limits<int64_t>::min(), high = std::numeric_limits<int64_t>::max();
  std::optional<int64_t> also, but_not;
  bool ascends_from_low = false;  // the first is `low`, and none is less than the one before
};

/// All that a check asks, in a form that the host can test if it knows the `integers`.
struct Demand {
  Value integers;
  Allowed allowed;
};

/// A condition on values, which the program evaluates and reports.
struct Check {
  Value failed;    // a boolean scalar
  Values details;  // s64 scalars, one for each "{}" in the message
  Raises raises{};
  std::string message;
  Demand demand;  // if it has that form
};

/// A condition on a run-time number, which is tested each time the op is recorded.
struct Precondition {
  int64_t number = 0;
  std::function<bool(const Literal&)> holds;
};

/// Lives while one op is lowered.
class Context {
 public:
  explicit Context(DType default_float);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  static Context& current();

  DType default_float;
  std::string_view reluctance;  // see `as_last_resort`
  std::vector<Check> checks;
  std::vector<Precondition> preconditions;

 private:
  Context* outer_;
};

/// `torch.get_default_dtype()` when the op was called.
inline DType default_float() { return Context::current().default_float; }

/// PyTorch's own op serves this call better, so the lowering is only for where using that would cut
/// the graph. `wish` is what the lowering would rather have had, for the log.
inline void as_last_resort(std::string_view wish) { Context::current().reluctance = wish; }

/// Unless `ok` is true everywhere, the op fails, and the next read raises. Each "{}" in `message`
/// shows one of the integer `details`, at a place where `ok` is false. Not for use inside regions.
void check(Value ok, Raises raises, std::string message, const Values& details = {},
           const Demand& demand = {});

/// Leaves to the CPU kernel, and so to its error, each call whose `number` fails the test.
/// A `number` that lies on the device is not tested.
void require_number(Value number, std::function<bool(const Literal&)> holds);

/// `number` as `dtype`, refused on overflow as PyTorch's `Scalar::to` does.
Value checked_cast(Value number, DType dtype);

}  // namespace lazuli::lower
