// PyTorch's CPU kernels, called from inside a compiled program.
#pragma once

#include "trace/apply.h"
#include "trace/tape.h"

namespace lazuli::compile {

struct HostCall {
  hlo::Values results;  // the new tensors that are defined, then the storages that are written
  hlo::Value ticket;    // 0, or what `claim_host_error` turns into the kernel's exception
};

/// `storages` and the results have their axes in the order of memory.
HostCall emit_host_call(const trace::SignaturePtr& signature, const hlo::Values& storages,
                        const std::vector<lower::Offset>& offsets,
                        const trace::NumberSource& number);

/// What a program for the graph has to hold, or its host calls are forgotten.
std::vector<trace::SignaturePtr> callers_of_host(const trace::Graph& graph);

std::exception_ptr claim_host_error(int64_t ticket);

}  // namespace lazuli::compile
