#include "device/generator.h"

#include <ATen/CPUGeneratorImpl.h>

#include <cstring>
#include <map>
#include <mutex>

#include "device/storage.h"
#include "run/capture.h"
#include "trace/kernel.h"

namespace lazuli::device {
namespace {

class Generator final : public c10::GeneratorImpl {
 public:
  explicit Generator(c10::DeviceIndex index)
      : GeneratorImpl({c10::kXLA, index}, c10::DispatchKeySet(c10::DispatchKey::XLA)) {}

  void set_current_seed(uint64_t seed) override { seed_ = state_ = seed; }
  uint64_t current_seed() const override { return seed_; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom());
    return seed_;
  }

  /// The number of keys drawn since the seed. Copying and pickling a generator ask for it.
  void set_offset(uint64_t offset) override { state_ = seed_ + offset * stride; }
  uint64_t get_offset() const override { return (state_ - seed_) * inverse_stride; }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof state_, "The state of an xla generator has 8 bytes, not ",
                state.numel(), ".");
    std::memcpy(&state_, state.data(), sizeof state_);
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::Tensor bytes =
        trace::host_tensor(trace::allocate_host(sizeof state_), c10::kByte, {sizeof state_}, {1});
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
    return bytes.getIntrusivePtr();
  }

  /// SplitMix64.
  uint64_t next() {
    uint64_t key = state_ += stride;
    key = (key ^ key >> 30) * 0xbf58476d1ce4e5b9;
    key = (key ^ key >> 27) * 0x94d049bb133111eb;
    return key ^ key >> 31;
  }

 private:
  static constexpr uint64_t stride = 0x9e3779b97f4a7c15, inverse_stride = 0xf1de83e19937733d;
  static_assert(stride * inverse_stride == 1);

  Generator* clone_impl() const override {
    auto* copy = new Generator(device_.index());
    copy->seed_ = seed_;
    copy->state_ = state_;
    return copy;
  }

  uint64_t seed_ = c10::default_rng_seed_val;
  uint64_t state_ = seed_;
};

struct Defaults {
  std::mutex mutex;
  std::map<c10::DeviceIndex, at::Generator> generators;
  uint64_t seed = c10::detail::getNonDeterministicRandom();  // as the CPU's is
};

Defaults& defaults() {
  static Defaults& shared = *new Defaults;
  return shared;
}

}  // namespace

at::Generator make_generator(c10::DeviceIndex index) {
  return at::make_generator<Generator>(index < 0 ? current_index() : index);
}

const at::Generator& default_generator(c10::DeviceIndex index) {
  const std::lock_guard lock(defaults().mutex);
  at::Generator& generator = defaults().generators[index < 0 ? current_index() : index];
  if (!generator.defined()) {
    generator = make_generator(index);
    generator.set_current_seed(defaults().seed);
  }
  return generator;
}

int64_t next_random_key(const std::optional<at::Generator>& generator, c10::Device device) {
  at::Generator source =
      generator && generator->defined() ? *generator : default_generator(device.index());
  const std::lock_guard lock(source.mutex());
  TORCH_CHECK(source.device().is_xla() || source.device().is_cpu(),
              "Expected an 'xla' or 'cpu' generator, but found '", source.device(), "'.");
  const auto key =
      static_cast<int64_t>(source.device().is_cpu() ? source.get<at::CPUGeneratorImpl>()->random64()
                                                    : source.get<Generator>()->next());
  run::Capture::note_key(key, source);
  return key;
}

void seed_all_devices(uint64_t seed) {
  const std::lock_guard lock(defaults().mutex);
  defaults().seed = seed;
  for (auto& [index, generator] : defaults().generators) {
    const std::lock_guard in_use(generator.mutex());
    generator.set_current_seed(seed);
  }
}

}  // namespace lazuli::device
