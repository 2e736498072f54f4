// What PyTorch asks of any device.
#include <ATen/detail/XLAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "compile/backend.h"
#include "device/compat/hooks.h"
#include "device/generator.h"
#include "device/storage.h"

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
  // Backward passes run on the caller's thread instead (torch_xla/_compat/engine.py), as they do
  // on the CPU.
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
  bool hasPrimaryContext(c10::DeviceIndex) const override { return compile::Backend::started(); }
};

C10_REGISTER_GUARD_IMPL(XLA, Guard);

// `import torch` has asked for the hooks already, and PyTorch keeps the placeholder that it made
// then for good, so its registry is of no use. Ours take over that object's memory, provided that
// it is that placeholder and not another library's.
static const bool are_hooks_installed = [] {
  static_assert(sizeof(Hooks) == sizeof(at::XLAHooksInterface));
  auto& placeholder = const_cast<at::XLAHooksInterface&>(at::detail::getXLAHooks());
  if (typeid(placeholder) != typeid(at::XLAHooksInterface)) return false;
  std::destroy_at(&placeholder);
  return new (&placeholder) Hooks != nullptr;
}();

void compat::require_own_hooks() {
  TORCH_CHECK(are_hooks_installed, "Another library has already given PyTorch an xla device.");
}

}  // namespace lazuli::device
