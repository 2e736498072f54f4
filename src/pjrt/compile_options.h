#pragma once

#include "pjrt/client.h"

namespace lazuli::pjrt {

/// A serialised CompileOptionsProto. `ids` are those of the devices that it is spread over.
std::string compile_options(const Options& flags, Spread spread = Spread::none,
                            std::span<const int64_t> ids = {});

}  // namespace lazuli::pjrt
