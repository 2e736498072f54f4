#pragma once

#include "pjrt/client.h"

struct PJRT_TopologyDescription;

namespace lazuli::pjrt {

/// Hardware that need not be there, such as the TPU topology "v6e:2x2". It can only be compiled
/// for.
class Topology {
 public:
  Topology(const std::string& library_path, const std::string& name, const Options& options,
           int64_t device_count);
  ~Topology();
  Topology(const Topology&) = delete;
  Topology& operator=(const Topology&) = delete;

  /// Returns the bytes of temporary memory that the program would need on each device.
  int64_t compile(std::string_view stablehlo, const Options& flags, Spread spread) const;

 private:
  std::unique_ptr<const Plugin> plugin_;
  PJRT_TopologyDescription* raw_ = nullptr;
  std::vector<int64_t> ids_;
};

}  // namespace lazuli::pjrt
