#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

const Register registered{
    {"lazuli::barrier_", [](const Values& tensors) { return optimization_barrier(tensors); }},
};

}  // namespace
}  // namespace lazuli::lower
