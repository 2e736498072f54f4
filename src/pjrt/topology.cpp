#include "pjrt/topology.h"

#include <numeric>

#include "pjrt/compile_options.h"
#include "pjrt/plugin.h"

namespace lazuli::pjrt {

std::vector<std::string> compile_for_topology(const std::string& library_path,
                                              const std::string& topology,
                                              const std::vector<int64_t>& chips,
                                              const std::vector<std::string>& programs) {
  const Plugin plugin(library_path);
  constexpr std::string_view name = "chips_per_host_bounds";
  const PJRT_NamedValue bounds{.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                               .name = name.data(),
                               .name_size = name.size(),
                               .type = PJRT_NamedValue_kInt64List,
                               .int64_array_value = chips.data(),
                               .value_size = chips.size()};
  PJRT_TopologyDescription* description =
      PJRT_CALL(plugin, PJRT_TopologyDescription_Create, .topology_name = topology.data(),
                .topology_name_size = topology.size(), .create_options = &bounds, .num_options = 1)
          .topology;
  std::vector<int64_t> ids(std::reduce(chips.begin(), chips.end(), int64_t{1}, std::multiplies()));
  std::iota(ids.begin(), ids.end(), 0);
  const std::string options =
      compile_options({}, std::span(ids).first(ids.size() > 1 ? ids.size() : 0));
  std::vector<std::string> errors;
  for (const std::string& stablehlo : programs) {
    const PJRT_Program program = mlir_program(stablehlo);
    try {
      PJRT_Executable* made =
          PJRT_CALL(plugin, PJRT_Compile, .topology = description, .program = &program,
                    .compile_options = options.data(), .compile_options_size = options.size())
              .executable;
      PJRT_CALL(plugin, PJRT_Executable_Destroy, .executable = made);
      errors.emplace_back();
    } catch (const Error& error) {
      errors.emplace_back(error.what());
    }
  }
  PJRT_CALL(plugin, PJRT_TopologyDescription_Destroy, .topology = description);
  return errors;
}

}  // namespace lazuli::pjrt
