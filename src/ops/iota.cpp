// The vector of indices that device/composites/ranges.cpp makes ranges and patterns from.
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

Value indices(Value like) { return iota({like.count()}, 0); }

const Register registered{{"lazuli::iota", indices, {.ignores_self = true}}};

}  // namespace
}  // namespace lazuli::lower
