#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace lazuli::device {

/// How `call_through_host` treats the tensors that the op writes.
struct Writing {
  /// Gives the CPU tensor that stands in for one.
  at::Tensor (*stand_in)(const at::Tensor& written);
  /// `before` has the memory that the stand-in had before the call.
  void (*write_back)(const at::Tensor& written, const at::Tensor& stand_in,
                     const at::Tensor& before);
};

/// Runs the op at once on copies on the CPU, and brings its results to the device.
void call_through_host(const c10::OperatorHandle& op, torch::jit::Stack& stack,
                       const Writing& writing);

}  // namespace lazuli::device
