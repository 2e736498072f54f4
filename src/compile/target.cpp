#include "compile/target.h"
#include "pjrt/compile_options.h"

namespace lazuli::compile {

Hash Target::hash() const {
  Hash hash = flags.empty() ? Hash() : hash_of(pjrt::compile_options(flags));
  hash.add(Hash(static_cast<uint64_t>(kind), static_cast<uint64_t>(precision)));
  hash.add(partitions);
  for (const bool flag :
       {has_cpu_compiler, calls_host, calls_kernels, calls_cudnn_attention, is_single_threaded})
    hash.add(static_cast<uint64_t>(flag));
  return hash;
}

}  // namespace lazuli::compile
