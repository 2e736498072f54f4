#pragma once

#include "hlo/builder.h"

namespace lazuli::hlo {

/// `main` as a StableHLO module in MLIR's generic syntax. Instruction ids lie below `id_limit`.
Module print(const Region& main, const std::vector<std::vector<Attribute>>& result_attributes,
             size_t id_limit, const std::vector<std::string>& locations);

}  // namespace lazuli::hlo
