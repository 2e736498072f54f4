#include "base/timeline.h"

namespace lazuli::timeline {
namespace {

struct Record {
  std::mutex mutex;
  std::atomic<int> listeners = 0;
  std::vector<Span> spans;
};

Record& record() {
  static Record& shared = *new Record;  // other threads may still report during exit
  return shared;
}

}  // namespace

size_t listen() {
  const std::lock_guard lock(record().mutex);
  ++record().listeners;
  return record().spans.size();
}

std::vector<Span> stop_listening(size_t ticket) {
  const std::lock_guard lock(record().mutex);
  std::vector<Span>& spans = record().spans;
  std::vector<Span> heard(spans.begin() + static_cast<ptrdiff_t>(std::min(ticket, spans.size())),
                          spans.end());
  if (--record().listeners == 0) spans = std::vector<Span>();
  return heard;
}

bool has_listeners() { return record().listeners.load(std::memory_order_relaxed) > 0; }

void add(Span span) {
  const std::lock_guard lock(record().mutex);
  if (has_listeners()) record().spans.push_back(std::move(span));
}

}  // namespace lazuli::timeline
