#include "base/pooled.h"

#include <array>
#include <atomic>
#include <cstdint>
#include <new>
#include <utility>

namespace lazuli {
namespace {

#if defined(__SANITIZE_ADDRESS__)
constexpr size_t kinds = 0;  // so that it sees each object die
#else
constexpr size_t kinds = 6;
#endif
constexpr size_t line = 64, bundle_size = 256, most_bundles = 32;

struct Block {
  Block* next;
};

void release(Block* list) {
  while (list != nullptr) ::operator delete(std::exchange(list, list->next));
}

/// It takes no lock, which a thread that is gone in a forked child might hold.
constinit std::array<std::array<std::atomic<Block*>, most_bundles>, kinds> depot{};

struct Shelf {
  Block* to_take = nullptr;
  Block* given = nullptr;
  size_t given_count = 0;

  void refill(size_t kind) {
    to_take = std::exchange(given, nullptr);
    given_count = 0;
    for (std::atomic<Block*>& place : depot[kind]) {
      if (to_take != nullptr) return;
      if (place.load(std::memory_order_relaxed) != nullptr) to_take = place.exchange(nullptr);
    }
  }

  void pass_on(size_t kind) {
    Block* const bundle = std::exchange(given, nullptr);
    given_count = 0;
    for (std::atomic<Block*>& place : depot[kind]) {
      Block* nothing = nullptr;
      if (place.compare_exchange_strong(nothing, bundle)) return;
    }
    release(bundle);
  }
};

/// It has no destructor, as other destructors of the thread may still use it.
struct Shelves {
  enum class State : uint8_t { unused, open, closed } state{};
  std::array<Shelf, kinds> by_kind;
};

constinit thread_local Shelves shelves;

Shelf* shelf_for(size_t kind) {
  struct Closer {
    ~Closer() {
      shelves.state = Shelves::State::closed;
      for (const Shelf& shelf : shelves.by_kind) {
        release(shelf.to_take);
        release(shelf.given);
      }
    }
  };
  Shelves& own = shelves;
  if (own.state == Shelves::State::unused) {
    thread_local const Closer closer;
    own.state = Shelves::State::open;
  }
  return kind < kinds && own.state == Shelves::State::open ? &own.by_kind[kind] : nullptr;
}

}  // namespace

void* Pooled::operator new(size_t size) {
  const size_t kind = (size - 1) / line;
  Shelf* const shelf = shelf_for(kind);
  if (shelf != nullptr && shelf->to_take == nullptr) shelf->refill(kind);
  if (shelf == nullptr || shelf->to_take == nullptr) return ::operator new((kind + 1) * line);
  Block* const block = std::exchange(shelf->to_take, shelf->to_take->next);
  __builtin_prefetch(shelf->to_take, 1);
  return block;
}

void Pooled::operator delete(void* block, size_t size) noexcept {
  const size_t kind = (size - 1) / line;
  Shelf* const shelf = shelf_for(kind);
  if (shelf == nullptr) return ::operator delete(block);
  shelf->given = new (block) Block{shelf->given};
  if (++shelf->given_count == bundle_size) shelf->pass_on(kind);
}

}  // namespace lazuli
