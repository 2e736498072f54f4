#include "device/own_ops/primitives.h"

#include <ATen/Dispatch.h>
#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include <array>
#include <limits>
#include <numeric>

#include "base/philox.h"

// Picks the widest vectors that the processor has, when the library is loaded.
#if defined(__x86_64__)
#define LAZULI_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "avx2", "default")]]
#else
#define LAZULI_VECTORIZED
#endif

namespace lazuli::device {
namespace {

constexpr int64_t block_size = 256;

struct Block {
  std::array<uint32_t, block_size> left, right;
};

/// Takes the whole block through each round, so that no product waits for the one before it.
LAZULI_VECTORIZED void draw_block(uint64_t first, uint64_t key, Block& block) {
  std::iota(block.left.begin(), block.left.end(), static_cast<uint32_t>(first));
  block.right.fill((first ^ key) >> 32);
  for (int round = 0; round < philox::rounds; ++round, key += philox::key_step) {
    for (int64_t i = 0; i < block_size; ++i) {
      const uint32_t left = block.left[i];
      const auto high = static_cast<uint32_t>(uint64_t{left} * philox::multiplier >> 32);
      block.left[i] = high ^ static_cast<uint32_t>(key) ^ block.right[i];
      block.right[i] = left * philox::multiplier;
    }
  }
}

/// A tensor whose elements are `convert` of their random bits.
template <class Element, class Convert>
at::Tensor drawn(const at::Tensor& key, c10::IntArrayRef size, Convert convert) {
  at::Tensor result = at::empty(size, key.options().dtype<Element>());
  auto* elements = result.mutable_data_ptr<Element>();
  const int64_t count = result.numel();
  const auto seed = static_cast<uint64_t>(key.item<int64_t>());
  at::parallel_for(0, (count + block_size - 1) / block_size, 64, [&](int64_t begin, int64_t end) {
    Block block;
    for (int64_t first = begin * block_size; first < end * block_size; first += block_size) {
      draw_block(first, seed, block);
      for (int64_t i = 0; i < std::min(block_size, count - first); ++i) {
        elements[first + i] = convert(uint64_t{block.left[i]} << 32 | block.right[i]);
      }
    }
  });
  return result;
}

at::Tensor uniform_on_cpu(const at::Tensor& key, c10::IntArrayRef size, at::ScalarType dtype) {
  return AT_DISPATCH_FLOATING_TYPES(dtype, "uniform", [&] {
    return drawn<scalar_t>(key, size, [](uint64_t bits) {
      constexpr int digits = std::numeric_limits<scalar_t>::digits;
      return static_cast<scalar_t>(static_cast<int64_t>(bits >> (64 - digits))) /
             static_cast<scalar_t>(int64_t{1} << digits);
    });
  });
}

at::Tensor random_integers_on_cpu(const at::Tensor& key, c10::IntArrayRef size, int64_t first,
                                  int64_t count) {
  return drawn<int64_t>(key, size, [=](uint64_t bits) {
    return static_cast<int64_t>((count == 0 ? bits : bits % static_cast<uint64_t>(count)) + first);
  });
}

at::Tensor iota_on_cpu(const at::Tensor& like) { return at::arange(like.numel(), like.options()); }

at::Tensor checked_on_cpu(const at::Tensor& self, const at::Tensor& ok, std::string_view message) {
  TORCH_CHECK(ok.all().item<bool>(), message);
  return self.clone(at::MemoryFormat::Contiguous);
}

template <class Signature>
c10::TypedOperatorHandle<Signature> find(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(lazuli, m) {
  m.def("iota(Tensor like) -> Tensor");
  m.def("uniform(Tensor key, SymInt[] size, ScalarType dtype) -> Tensor");
  m.def("random_integers(Tensor key, SymInt[] size, int first, int count) -> Tensor");
  m.def("checked(Tensor self, Tensor ok, str message) -> Tensor");
}

TORCH_LIBRARY_IMPL(lazuli, CPU, m) {
  m.impl("iota", iota_on_cpu);
  m.impl("uniform", uniform_on_cpu);
  m.impl("random_integers", random_integers_on_cpu);
  m.impl("checked", checked_on_cpu);
}

at::Tensor iota(int64_t count, c10::Device device) {
  static const auto op = find<decltype(iota_on_cpu)>("lazuli::iota");
  return op.call(at::empty({count}, at::device(device).dtype(at::kLong)));
}

at::Tensor uniform(const at::Tensor& key, c10::SymIntArrayRef size, at::ScalarType dtype) {
  static const auto op = find<decltype(uniform)>("lazuli::uniform");
  return op.call(key, size, dtype);
}

at::Tensor random_integers(const at::Tensor& key, c10::SymIntArrayRef size, int64_t first,
                           uint64_t count) {
  static const auto op = find<at::Tensor(const at::Tensor&, c10::SymIntArrayRef, int64_t, int64_t)>(
      "lazuli::random_integers");
  return op.call(key, size, first, static_cast<int64_t>(count));
}

at::Tensor checked(const at::Tensor& self, const at::Tensor& ok, std::string_view message) {
  static const auto op = find<decltype(checked)>("lazuli::checked");
  return op.call(self, ok, message);
}

}  // namespace lazuli::device
