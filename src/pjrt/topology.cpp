#include "pjrt/topology.h"

#include <numeric>

#include "pjrt/compile_options.h"
#include "pjrt/plugin.h"

namespace lazuli::pjrt {

Topology::Topology(const std::string& library_path, const std::string& name, const Options& options,
                   int64_t device_count)
    : plugin_(std::make_unique<Plugin>(library_path)), ids_(device_count) {
  std::iota(ids_.begin(), ids_.end(), 0);
  const std::vector<PJRT_NamedValue> values = named_values(options);
  raw_ = PJRT_CALL(*plugin_, PJRT_TopologyDescription_Create, .topology_name = name.data(),
                   .topology_name_size = name.size(), .create_options = values.data(),
                   .num_options = values.size())
             .topology;
}

Topology::~Topology() {
  release([&] { PJRT_CALL(*plugin_, PJRT_TopologyDescription_Destroy, .topology = raw_); });
}

int64_t Topology::compile(std::string_view stablehlo, const Options& flags, Spread spread) const {
  const PJRT_Program program = mlir_program(stablehlo);
  const std::string options = compile_options(flags, spread, ids_);
  PJRT_Executable* made =
      PJRT_CALL(*plugin_, PJRT_Compile, .topology = raw_, .program = &program,
                .compile_options = options.data(), .compile_options_size = options.size())
          .executable;
  const int64_t bytes = scratch_bytes_of(*plugin_, made);
  PJRT_CALL(*plugin_, PJRT_Executable_Destroy, .executable = made);
  return bytes;
}

}  // namespace lazuli::pjrt
