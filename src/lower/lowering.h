// All that a file of lowerings needs. registry.h says how to write one.
#pragma once

#include "hlo/contraction.h"  // IWYU pragma: export
#include "hlo/control.h"      // IWYU pragma: export
#include "lower/context.h"    // IWYU pragma: export
#include "lower/registry.h"   // IWYU pragma: export
#include "lower/rules.h"      // IWYU pragma: export
