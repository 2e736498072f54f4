// The kernels, as programs call them. hlo/host_kernels.cpp writes those calls.
#include <cstring>

#include "base/error.h"
#include "kernels/attention.h"
#include "kernels/convolution.h"
#include "kernels/formula.h"
#include "kernels/paste.h"
#include "pjrt/ffi.h"

namespace lazuli::kernels {
namespace {

class Call {
 public:
  explicit Call(const pjrt::FfiCall& call)
      : team{call.pool_size(),
             [&call](void (*task)(void*), void* data) { return call.schedule(task, data); }},
        call_(call) {}

  template <class Plan>
  Plan plan() const {
    const std::span<const int64_t> numbers = call_.integers("plan");
    if (numbers.size_bytes() != sizeof(Plan)) bug("a kernel was given another kernel's plan");
    Plan plan;
    std::memcpy(static_cast<void*>(&plan), numbers.data(), sizeof plan);
    return plan;
  }
  /// Null beyond the last.
  const float* in(size_t i) const {
    return i < call_.operand_count() ? static_cast<const float*>(call_.operand(i).data) : nullptr;
  }
  float* out(size_t i) const { return static_cast<float*>(call_.result(i).data); }

  Team team;

 private:
  const pjrt::FfiCall& call_;
};

template <void (*Kernel)(const Call&)>
void handle(const pjrt::FfiCall& call) {
  Kernel(Call(call));
}

template <void (*Kernel)(const Call&)>
using Target = pjrt::FfiTarget<handle<Kernel>>;

template <class Plan, void (*Kernel)(const Plan&, const float*, const float*, float*, const Team&)>
void binary(const Call& call) {
  Kernel(call.plan<Plan>(), call.in(0), call.in(1), call.out(0), call.team);
}

void attention_forward(const Call& call) {
  attend(call.plan<Attention>(), {call.in(0), call.in(1), call.in(2), call.in(4), *call.in(3)},
         call.out(0), call.out(1), call.team);
}

void attention_backward(const Call& call) {
  attention_gradients(call.plan<Attention>(),
                      {call.in(3), call.in(4), call.in(5), call.in(7), *call.in(6)}, call.in(0),
                      call.in(1), call.in(2), {call.out(0), call.out(1), call.out(2)}, call.team);
}

void formulas(const pjrt::FfiCall& frame) {
  const Call call(frame);
  std::vector<const float*> operands(frame.operand_count());
  std::vector<float*> results(frame.result_count());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = call.in(i);
  for (size_t i = 0; i < results.size(); ++i) results[i] = call.out(i);
  evaluate(frame.integers("plan"), operands.data(), results.data(), call.team);
}

// The plan is the size of an element, and then the starts.
void paste_in_place(const pjrt::FfiCall& frame) {
  const std::span<const int64_t> plan = frame.integers("plan");
  const pjrt::FfiArray part = frame.operand(1);
  const pjrt::FfiArray whole = frame.result(0);
  paste(static_cast<const std::byte*>(part.data), part.sizes, static_cast<std::byte*>(whole.data),
        whole.sizes, plan.subspan(1), plan[0], Call(frame).team);
}

const pjrt::FfiRegistration registered[] = {
    pjrt::FfiTarget<formulas>("lazuli_formulas"),
    pjrt::FfiTarget<paste_in_place>("lazuli_paste"),
    Target<binary<Product, multiply>>("lazuli_product"),
    Target<binary<Convolution, convolve>>("lazuli_convolution"),
    Target<binary<Convolution, input_gradient>>("lazuli_input_gradient"),
    Target<binary<Convolution, weight_gradient>>("lazuli_weight_gradient"),
    Target<attention_forward>("lazuli_attention"),
    Target<attention_backward>("lazuli_attention_gradients"),
};

}  // namespace
}  // namespace lazuli::kernels
