// What PyTorch asks of any device.
#include <ATen/detail/XLAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "device/generator.h"
#include "device/storage.h"
#include "run/backend.h"

namespace lazuli::device {

struct Guard final : c10::impl::NoOpDeviceGuardImpl<c10::kXLA> {
  c10::Device getDevice() const override { return {c10::kXLA, current_index()}; }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {c10::kXLA, std::exchange(current_index(), index_of(device))};
  }
  void setDevice(c10::Device device) const override { current_index() = index_of(device); }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_index() = index_of(device);
  }
  c10::Stream getStream(c10::Device device) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, device);
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return getStream(stream.device());
  }

  // The autograd engine starts a thread for each device that this counts, once and for all.
  // Backward passes run on the caller's thread instead (torch_xla/_patches.py), as they do on the
  // CPU.
  c10::DeviceIndex deviceCount() const noexcept override { return 0; }
};

struct Hooks final : at::XLAHooksInterface {
  void init() const override {}
  bool hasXLA() const override { return true; }
  std::string showConfig() const override { return "  - Lazuli\n"; }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return make_generator(index);
  }
  c10::DeviceIndex getCurrentDevice() const override { return current_index(); }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return run::Backend::started(); }
};

C10_REGISTER_GUARD_IMPL(XLA, Guard);

}  // namespace lazuli::device

namespace at {
using XLAHooks = lazuli::device::Hooks;
REGISTER_XLA_HOOKS(XLAHooks);
}  // namespace at
