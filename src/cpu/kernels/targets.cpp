// The kernels, as programs call them. The passes in the folder above write those calls.
#include <cstring>

#include "base/error.h"
#include "cpu/kernels/attention.h"
#include "cpu/kernels/convolution.h"
#include "cpu/kernels/formula.h"
#include "cpu/kernels/library.h"
#include "cpu/kernels/lines.h"
#include "cpu/kernels/normalization.h"
#include "cpu/kernels/paste.h"
#include "cpu/kernels/pooling.h"
#include "cpu/kernels/recurrence.h"
#include "cpu/kernels/reduction.h"
#include "pjrt/ffi.h"
#include "pjrt/pool.h"

namespace lazuli::kernels {
namespace {

class Call {
 public:
  explicit Call(const pjrt::FfiCall& call)
      : team{std::min(call.pool_size(), pjrt::most_working_threads()),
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
  template <class Element = float>
  const Element* in(size_t i) const {
    return i < call_.operand_count() ? static_cast<const Element*>(call_.operand(i).data) : nullptr;
  }
  template <class Element = float>
  Element* out(size_t i) const {
    return i < call_.result_count() ? static_cast<Element*>(call_.result(i).data) : nullptr;
  }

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

void product(const Call& call) {
  multiply(call.plan<Product>(), call.in(0), call.in<void>(1), call.out(0), call.team);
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

void join_rows(const pjrt::FfiCall& frame) {
  const Call call(frame);
  std::vector<const std::byte*> parts(frame.operand_count());
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = call.in<std::byte>(i);
  join(frame.integers("plan"), parts, call.out<std::byte>(0), frame.result(0).sizes, call.team);
}

void sums(const Call& call) {
  const auto plan = call.plan<Sum>();
  size_t next = 0;
  const auto operand = [&](int64_t is_given) { return is_given != 0 ? call.in(next++) : nullptr; };
  const Terms terms{{operand(1), operand(plan.a_centered)},
                    {operand(plan.is_product), operand(plan.b_centered)}};
  sum(plan.sizes, terms, call.out(0), call.team);
}

void extreme_elements(const Call& call) {
  extremes(call.plan<Extremes>(), call.in(0), call.out(0), call.out<int32_t>(1), call.team);
}

void scanning(const Call& call) {
  scan(call.plan<Scan>(), call.in<void>(0), call.out<void>(0), call.team);
}

void sorting(const Call& call) {
  sort(call.plan<Sort>(), call.in<void>(0), call.out<void>(0), call.out<int64_t>(1), call.team);
}

void elementary(const Call& call) {
  apply(call.plan<Elementary>(), call.in<void>(0), call.in<void>(1), call.out<void>(0), call.team);
}

void double_product(const Call& call) {
  multiply_doubles(call.plan<Product>(), call.in<double>(0), call.in<double>(1),
                   call.out<double>(0), call.team);
}

void layer_norm_forward(const Call& call) {
  layer_norm(call.plan<Normalization>(), call.in(0), call.in(1), call.in(2), *call.in(3),
             {call.out(0), call.out(1), call.out(2)}, call.team);
}

void layer_norm_backward(const Call& call) {
  layer_norm_gradients(call.plan<Normalization>(),
                       {call.in(0), call.in(1), call.in(2), call.in(3), call.in(4), call.out(0),
                        call.out(1), call.out(2)},
                       call.team);
}

void row_softmax(const Call& call) {
  softmax(call.plan<Normalization>(), call.in(0), call.out(0), call.out(1), call.out(2), call.team);
}

void pooling(const Call& call) {
  max_pool(call.plan<Pooling>(), call.in(0), call.out(0), call.out<int32_t>(1), call.team);
}

void unpooling(const Call& call) {
  unpool(call.plan<Unpooling>(), call.in(0), call.in<int32_t>(1), call.out(0), call.team);
}

void recurrence_forward(const Call& call) {
  recur(call.plan<Recurrence>(), call.in(0),
        {call.in(1), call.in(2), call.in(3), call.in(4), call.out(0), call.out(1), call.out(2)},
        call.team);
}

void recurrence_backward(const Call& call) {
  const auto plan = call.plan<Recurrence>();
  recur_backward(
      plan, call.in(0),
      {call.in(1), call.in(2), call.in(3), call.in(4), call.in(5), call.in(6), call.out(0),
       call.out(1), call.out(2), call.out(static_cast<Cell>(plan.cell) == Cell::gru ? 3 : 2)},
      call.team);
}

const pjrt::FfiRegistration registered[] = {
    pjrt::FfiTarget<formulas>("lazuli_formulas"),
    pjrt::FfiTarget<paste_in_place>("lazuli_paste"),
    pjrt::FfiTarget<join_rows>("lazuli_join"),
    Target<product>("lazuli_product"),
    Target<binary<Convolution, convolve>>("lazuli_convolution"),
    Target<binary<Convolution, input_gradient>>("lazuli_input_gradient"),
    Target<binary<Convolution, weight_gradient>>("lazuli_weight_gradient"),
    Target<attention_forward>("lazuli_attention"),
    Target<attention_backward>("lazuli_attention_gradients"),
    Target<sums>("lazuli_sum"),
    Target<extreme_elements>("lazuli_extremes"),
    Target<scanning>("lazuli_scan"),
    Target<sorting>("lazuli_sort"),
    Target<elementary>("lazuli_elementary"),
    Target<double_product>("lazuli_double_product"),
    Target<layer_norm_forward>("lazuli_layer_norm"),
    Target<layer_norm_backward>("lazuli_layer_norm_gradients"),
    Target<row_softmax>("lazuli_softmax"),
    Target<pooling>("lazuli_max_pool"),
    Target<unpooling>("lazuli_unpool"),
    Target<recurrence_forward>("lazuli_recurrence"),
    Target<recurrence_backward>("lazuli_recurrence_gradients"),
};

}  // namespace
}  // namespace lazuli::kernels
