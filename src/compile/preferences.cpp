#include "compile/preferences.h"
#include <ATen/Context.h>
#include <atomic>
#include <mutex>
#include "compile/backend.h"
#include "compile/threads.h"

namespace lazuli::compile {
namespace {

std::atomic<Precision> chosen_precision = Precision::highest;
std::mutex flags_mutex;
pjrt::Options& process_flags = *new pjrt::Options;  // a thread may compile during exit
thread_local pjrt::Options thread_flags;

/// What `torch.set_float32_matmul_precision` and its kin allow.
Precision allowed_by_pytorch() {
  const auto of_products = [](at::Float32Backend backend) {
    return at::globalContext().float32Precision(backend, at::Float32Op::MATMUL);
  };
  if (of_products(at::Float32Backend::MKLDNN) == at::Float32Precision::BF16)
    return Precision::fastest;
  return of_products(at::Float32Backend::CUDA) == at::Float32Precision::TF32 ? Precision::high
                                                                             : Precision::highest;
}

}  // namespace

Target current_target() {
  Target target = Backend::get().target;
  target.precision = chosen_precision;
  if (target.kind != Target::Kind::cpu)
    target.precision = std::min(target.precision, allowed_by_pytorch());
  target.calls_cudnn_attention &= at::globalContext().userEnabledCuDNNSDP();
  if (target.kind == Target::Kind::cuda && at::globalContext().deterministicAlgorithms())
    target.flags["xla_gpu_deterministic_ops"] = true;
  target.is_single_threaded = is_single_threaded();
  const std::lock_guard lock(flags_mutex);
  for (const pjrt::Options* flags : {&process_flags, &thread_flags}) {
    for (const auto& [name, value] : *flags) target.flags[name] = value;
  }
  return target;
}

Precision preferred_precision() { return chosen_precision; }
void prefer_precision(Precision precision) { chosen_precision = precision; }

void set_compile_flags(pjrt::Options flags) {
  const std::lock_guard lock(flags_mutex);
  process_flags = std::move(flags);
}

void set_thread_flags(pjrt::Options flags) { thread_flags = std::move(flags); }

}  // namespace lazuli::compile
