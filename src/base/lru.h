#pragma once

#include <list>
#include <unordered_map>
#include <utility>

#include "base/hash.h"

namespace lazuli {

/// A map from hashes that forgets the least recently used entry when it is full.
template <class T>
class Lru {
 public:
  explicit Lru(size_t capacity) : capacity_(capacity) {}

  T* find(const Hash& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  /// The entry for `key`, made if need be. The newest entry is kept even at capacity 0.
  T& operator[](const Hash& key) {
    if (T* found = find(key)) return *found;
    if (!entries_.empty() && entries_.size() >= capacity_) erase_oldest();
    index_[key] = entries_.emplace(entries_.begin(), key, T());
    return entries_.front().second;
  }

  void erase(Hash key) {
    if (auto node = index_.extract(key)) entries_.erase(node.mapped());
  }

  void erase_oldest() { erase(entries_.back().first); }

  size_t size() const { return entries_.size(); }

 private:
  using Entries = std::list<std::pair<Hash, T>>;

  size_t capacity_;
  Entries entries_;
  std::unordered_map<Hash, typename Entries::iterator, Hash::Bucket> index_;
};

}  // namespace lazuli
