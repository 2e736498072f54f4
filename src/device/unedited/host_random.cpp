#include <ATen/ops/empty_strided.h>
#include <torch/library.h>

#include <mutex>

#include "device/overrides.h"
#include "device/through_host.h"
#include "device/unedited/mixing.h"
#include "run/capture.h"

namespace lazuli::device {
namespace {

/// What a distribution overwrites need not be read, so the graph is not cut.
const Writing drawing{
    .stand_in =
        [](const at::Tensor& written) {
          return at::empty_strided(written.sizes(), written.strides(),
                                   written.options().device(c10::kCPU));
        },
    .write_back = [](const at::Tensor& written, const at::Tensor& drawn,
                     const at::Tensor&) { written.resize_(drawn.sizes()).copy_(drawn); }};

class DrawOnHost final : public c10::OperatorKernel {
 public:
  explicit DrawOnHost(c10::SafeKernelFunction usual) : usual_(std::move(usual)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const auto is_ours = [](const c10::IValue& value) {
      return value.isGenerator() && value.toGenerator().device().is_xla();
    };
    // A captured function would repeat the numbers of its first call.
    if (run::Capture::current() != nullptr ||
        std::ranges::any_of(torch::jit::last(*stack, op.schema().arguments().size()), is_ours)) {
      return usual_.callBoxed(op, keys, stack);
    }
    call_through_host(op, *stack, drawing);
  }

 private:
  c10::SafeKernelFunction usual_;
};

void intercept_all() {
  static torch::Library& library =
      *new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::XLA, __FILE__, __LINE__);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name :
       dispatcher.getRegistrationsForDispatchKey(c10::DispatchKey::CPU)) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (!op || !op->schema().argumentIndexWithName("generator") ||
        name.name.starts_with("aten::rrelu"))
      continue;
    auto kernel =
        std::make_unique<DrawOnHost>(op->getComputedKernelForDispatchKey(c10::DispatchKey::XLA));
    library.impl(c10::toString(name).c_str(),
                 torch::CppFunction::makeFromBoxedFunctor(std::move(kernel)));
  }
}

}  // namespace

void draw_on_host() {
  static std::once_flag once;
  std::call_once(once, [] {
    const QuietOverrides quiet;
    intercept_all();
  });
}

}  // namespace lazuli::device
