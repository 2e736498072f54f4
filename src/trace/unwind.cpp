#include "trace/unwind.h"

#include <algorithm>

#include "trace/description.h"
#include "trace/risk.h"

namespace lazuli::trace {
namespace {

void fail(const CellPtr& cell, const std::exception_ptr& error) {
  if (!cell) return;
  cell->state = Cell::State::failed;
  cell->error = error;
  cell->host = {};
  cell->buffer = nullptr;
  cell->shards = nullptr;
  cell->forget_foresight();
}

void take_value(Cell& cell, Cell& old) {
  old.shared = cell.shared = true;
  cell.state = old.state;
  cell.host = old.host;
  cell.buffer = old.buffer;
  cell.room = old.room;
  cell.shards = old.shards;
  cell.one_memory = old.one_memory;
  cell.error = old.error;
}

/// A node that gives `cell` the value that `old` is going to get.
std::unique_ptr<Node> producing_again(const Cell& old, const CellPtr& cell) {
  auto node = std::make_unique<Node>(*old.producer);
  for (CellPtr& result : node->results) {
    if (!result) continue;
    result = result.get() == &old
                 ? cell
                 : c10::make_intrusive<Cell>(result->layout, Cell::State::pending, result->born);
    result->producer = node.get();
  }
  return node;
}

bool is_replaced(const Signature& signature, int64_t input) {
  return std::ranges::any_of(signature.writes, [&](const Signature::Write& write) {
    return write.input == input && write.replaces_all;
  });
}

/// The error surfaces far from the op, so it has to name it. It keeps its type.
std::exception_ptr naming_op(const Node& node, const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (c10::Error& known) {
    known.add_context(text("Raised by ", describe(*node.signature),
                           node.location != nullptr ? " in " + *node.location : "",
                           ". The xla device runs ops later than they are called",
                           node.location != nullptr ? "." : "; XLA_IR_DEBUG=1 names the line."));
  } catch (...) {  // NOLINT(bugprone-empty-catch): it has no room for more
  }
  return error;
}

}  // namespace

Unwinding::Unwinding(const Node& failed, const std::exception_ptr& error)
    : time_(failed.time), thread_(failed.thread), first_error_(error) {
  add(failed, error);
}

void Unwinding::add(const Node& failed, const std::exception_ptr& error) {
  errors_.emplace(&failed, naming_op(failed, error));
}

std::exception_ptr Unwinding::error_of(const Node& node) const {
  for (int64_t i = 0; i < std::ssize(node.inputs); ++i) {
    const Cell& input = *node.inputs[i];
    // To other threads, a write that is undone has never been made.
    const bool is_spoilt =
        input.state == Cell::State::failed || (node.thread == thread_ && undone_.contains(&input));
    if (is_spoilt && !is_replaced(*node.signature, i))
      return input.error ? input.error : first_error_;
  }
  const auto own = errors_.find(&node);
  return own == errors_.end() ? nullptr : own->second;
}

void Unwinding::sweep_computed(const Nodes& nodes) {
  // The program holds back each write to a storage that it did not see come to life afterwards.
  std::unordered_set<const Cell*> born_later;
  for (const std::unique_ptr<Node>& node : nodes) {
    if (node->time < time_) continue;
    const Signature& signature = *node->signature;
    const std::exception_ptr error = error_of(*node);
    for (size_t i = 0; i < signature.results.size(); ++i) {
      born_later.insert(node->results[i].get());
      if (error) fail(node->results[i], error);
    }
    for (size_t i = 0; i < signature.writes.size(); ++i) {
      const Cell& old = *node->inputs[signature.writes[i].input];
      const CellPtr& cell = node->written(i);
      if (!old.has_value() || born_later.contains(&old)) {
        born_later.insert(cell.get());
        if (error) fail(cell, error);
      } else if (existed(*cell)) {
        cell->forget_foresight();
        undone_.insert(cell.get());
      } else {
        fail(cell, first_error_);
      }
    }
  }
}

void Unwinding::undo_write(const Node& node, size_t write) {
  Cell& old = *node.inputs[node.signature->writes[write].input];
  const CellPtr& cell = node.written(write);
  if (old.state == Cell::State::pending) {  // another thread's write, which has to stay
    staying_.push_back(producing_again(old, cell));
  } else {
    take_value(*cell, old);
  }
  cell->forget_foresight();
  undone_.insert(cell.get());
}

bool Unwinding::settle_pending(const Node& node) {
  const Signature& signature = *node.signature;
  const bool is_later = node.thread == thread_ && node.time >= time_;
  const auto is_undone = [&](const Signature::Write& write) {
    const Cell& old = *node.inputs[write.input];
    return is_later && existed(old) && old.state != Cell::State::blank &&
           (old.state != Cell::State::pending || !is_collective(*old.producer->signature));
  };
  std::exception_ptr error = error_of(node);
  // The CPU would not have reached this op, so it must not raise a second error later on.
  const bool might_raise = is_later && signature.may_fail;
  if (!error && !might_raise && std::ranges::none_of(signature.writes, is_undone)) return false;
  if (!error) error = first_error_;
  for (size_t i = 0; i < signature.results.size(); ++i) fail(node.results[i], error);
  for (size_t i = 0; i < signature.writes.size(); ++i) {
    if (is_undone(signature.writes[i])) {
      undo_write(node, i);
    } else {
      fail(node.written(i), error);
    }
  }
  return true;
}

void Unwinding::sweep(Tape& tape) {
  Nodes nodes = tape.take_all();
  Nodes settled;  // kept to the end, as `undone_` knows cells by their addresses
  for (std::unique_ptr<Node>& node : nodes) {
    if (settle_pending(*node)) {
      settled.push_back(std::move(node));
      continue;
    }
    for (const CellPtr& result : node->results) {
      if (result) result->forget_foresight();  // which may rest on a write that is undone
    }
    staying_.push_back(std::move(node));
  }
  tape.put_back(std::exchange(staying_, {}));
}

}  // namespace lazuli::trace
