#include "run/head_start.h"

#include <ATen/Parallel.h>

#include "trace/op.h"

namespace lazuli::run {

bool HeadStart::could_pay(int64_t nodes, int64_t bytes_moved) {
  return nodes >= 2 * opening_length && bytes_moved >= 4 << 20 && at::get_num_threads() > 1;
}

void HeadStart::recorded(const trace::Node& node) {
  constexpr int64_t heavy = 32 << 10;
  const trace::Signature& signature = *node.signature;
  if (std::exchange(thread_, node.thread) != node.thread) {
    stretches_alone_ = 0;
    stop();
  }
  bytes_moved_ += signature.bytes_moved;
  if (signature.bytes_moved >= heavy || signature.multiply_adds > 0)
    heavy_calls_.add(signature.hash);
  if (++nodes_ > opening_length) {
    if (nodes_ > most_nodes_) stop();  // it may be a loop that nothing else would ever cut
    return;
  }
  opening_.add(signature.op->hash);
  if (nodes_ < opening_length || stretches_alone_ < 2) return;
  const Habit& habit = habits_[opening_];
  is_on_ = habit.starts_early && at::get_num_threads() > 1;
  most_nodes_ = 2 * habit.longest;
}

int64_t HeadStart::missed() {
  return could_pay(nodes_, bytes_moved_) && !was_on_ ? records_[heavy_calls_].missed : 0;
}

void HeadStart::planned(int64_t interpreted_runs) {
  interpreted_runs_ = std::min(interpreted_runs_.value_or(interpreted_runs), interpreted_runs);
}

void HeadStart::learn() {
  constexpr int64_t enough_to_tell = 8;  // that a stretch's graph never comes again
  Habit& habit = habits_[opening_];
  if (!could_pay(nodes_, bytes_moved_)) {
    habit.starts_early = false;
    return;
  }
  Record& record = records_[heavy_calls_];
  ++record.total;
  if (was_on_) {
    habit.starts_early = ++record.missed <= record.may_miss && nodes_ <= most_nodes_;
    return;
  }
  record.missed = 0;
  ++record.planned;
  if (interpreted_runs_) {
    record.may_miss = *interpreted_runs_ - 1;
  } else if (record.planned > 1) {
    record.may_miss = record.planned < enough_to_tell ? -1 : record.total;
  }
  habit.was_compiled |= is_compiled_;
  habit.longest = std::max(habit.longest, nodes_);
  habit.starts_early = ++habit.sightings > 1 && !habit.was_compiled && record.may_miss >= 0;
}

void HeadStart::was_cut() {
  if (nodes_ == 0) return;
  if (nodes_ >= opening_length) learn();
  ++stretches_alone_;
  opening_ = heavy_calls_ = {};
  nodes_ = bytes_moved_ = 0;
  interpreted_runs_.reset();
  is_on_ = was_on_ = is_compiled_ = false;
}

}  // namespace lazuli::run
