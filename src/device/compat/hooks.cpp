// What PyTorch asks of any device.
#include <ATen/detail/XLAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <torch/library.h>
#include "compile/backend.h"
#include "device/bounded/count.h"
#include "device/compat/hooks.h"
#include "device/generator.h"
#include "device/storage.h"
#include "run/runtime.h"

namespace lazuli::device {

namespace {

void finish(c10::DeviceIndex index) {
  bounded::run_blocking()([&] {
    run::Runtime& runtime = run::Runtime::of(index_of(c10::Device(c10::kXLA, index)));
    runtime.sync();
    runtime.wait();
  });
}

struct Event {
  c10::DeviceIndex device = 0;
  Clock::time_point time;
};

}  // namespace

/// Ops take effect in the order of their calls, as on the CPU. So there is one stream, nothing has
/// to wait for an event, and only a timed one waits for the work before it.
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
    return c10::Stream(c10::Stream::DEFAULT, {c10::kXLA, index_of(device)});
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return getStream(device); }
  c10::Stream getNewStream(c10::Device device, int) const override { return getStream(device); }
  void synchronizeStream(const c10::Stream& stream) const override {
    finish(stream.device_index());
  }
  void synchronizeDevice(c10::DeviceIndex index) const override { finish(index); }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex,
              c10::EventFlag flag) const override {
    if (flag == c10::EventFlag::BACKEND_DEFAULT) finish(stream.device_index());
    if (*event == nullptr) *event = new Event;
    *static_cast<Event*>(*event) = {stream.device_index(), Clock::now()};
  }
  void block(void*, const c10::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) finish(static_cast<Event*>(event)->device);
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    const Clock::duration time = static_cast<Event*>(end)->time - static_cast<Event*>(start)->time;
    return std::chrono::duration<double, std::milli>(time).count();
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<Event*>(event);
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

TORCH_LIBRARY_IMPL(aten, XLA, m) {
  m.impl("record_stream", [](at::Tensor&, c10::Stream) {});
}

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
