// The kernels, as programs call them. The passes in the folder above write those calls.
#include <cstring>
#include <map>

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
#include "cpu/kernels/targets.h"
#include "pjrt/ffi.h"
#include "pjrt/pool.h"

namespace lazuli::kernels {

template <class Plan>
Plan Call::plan() const {
  if (numbers.size_bytes() != sizeof(Plan)) bug("a kernel was given another kernel's plan");
  Plan plan;
  std::memcpy(static_cast<void*>(&plan), numbers.data(), sizeof plan);
  return plan;
}

namespace {

Team team_of(const pjrt::FfiCall& frame) {
  return {std::min(frame.pool_size(), pjrt::most_working_threads()),
          [&frame](void (*task)(void*), void* data) { return frame.schedule(task, data); }};
}

template <Kernel Function>
void handle(const pjrt::FfiCall& frame) {
  const size_t count = frame.operand_count();
  std::vector<void*> arrays(count + frame.result_count());
  for (size_t i = 0; i < arrays.size(); ++i)
    arrays[i] = (i < count ? frame.operand(i) : frame.result(i - count)).data;
  const std::span all(arrays);
  Function({frame.integers("plan"), all.first(count), all.subspan(count), team_of(frame)});
}

std::map<std::string_view, Kernel>& by_name() {
  static auto& kernels = *new std::map<std::string_view, Kernel>;
  return kernels;
}

template <Kernel Function>
struct Target : pjrt::FfiTarget<handle<Function>> {
  explicit Target(std::string_view name) : pjrt::FfiTarget<handle<Function>>(name) {
    by_name()[name] = Function;
  }
};

template <class Plan,
          void (*Function)(const Plan&, const float*, const float*, float*, const Team&)>
void binary(const Call& call) {
  Function(call.plan<Plan>(), call.in(0), call.in(1), call.out(0), call.team);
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

void formulas(const Call& call) {
  evaluate(call.numbers, reinterpret_cast<const float* const*>(call.operands.data()),
           reinterpret_cast<float* const*>(call.results.data()), call.team);
}

// The plan is the size of an element. The starts are clamped, as XLA's are.
void paste_in_place(const pjrt::FfiCall& frame) {
  const pjrt::FfiArray part = frame.operand(1);
  const pjrt::FfiArray whole = frame.result(0);
  const auto* wanted = static_cast<const int64_t*>(frame.operand(2).data);
  std::vector<int64_t> starts(whole.sizes.size());
  for (size_t i = 0; i < starts.size(); ++i)
    starts[i] = std::clamp<int64_t>(wanted[i], 0, whole.sizes[i] - part.sizes[i]);
  paste(static_cast<const std::byte*>(part.data), part.sizes, static_cast<std::byte*>(whole.data),
        whole.sizes, starts, frame.integers("plan")[0], team_of(frame));
}

void join_rows(const pjrt::FfiCall& frame) {
  std::vector<const std::byte*> parts(frame.operand_count());
  for (size_t i = 0; i < parts.size(); ++i)
    parts[i] = static_cast<const std::byte*>(frame.operand(i).data);
  const pjrt::FfiArray whole = frame.result(0);
  join(frame.integers("plan"), parts, static_cast<std::byte*>(whole.data), whole.sizes,
       team_of(frame));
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
    Target<formulas>("lazuli_formulas"),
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

Kernel kernel_named(std::string_view name) {
  const auto found = by_name().find(name);
  return found == by_name().end() ? nullptr : found->second;
}

}  // namespace lazuli::kernels
