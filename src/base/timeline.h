// The spans that metrics report, kept with their times while a profiler listens.
#pragma once

#include "base/metrics.h"

namespace lazuli::timeline {

struct Span {
  std::string metric;
  Clock::time_point start, end;
};

/// Returns the ticket for `stop_listening`. Several may listen at once.
size_t listen();
/// The spans that were reported since `listen` gave out the ticket.
std::vector<Span> stop_listening(size_t ticket);

bool has_listeners();
void add(Span span);

}  // namespace lazuli::timeline
