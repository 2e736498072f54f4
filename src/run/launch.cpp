#include "run/launch.h"

#include "compile/backend.h"
#include "compile/host_call.h"
#include "compile/partitioner.h"
#include "compile/threads.h"
#include "run/executor.h"
#include "run/shards.h"
#include "trace/op.h"

namespace lazuli::run {
namespace {

pjrt::BufferPtr upload_pack(const trace::Graph& graph, const hlo::Ints& counts,
                            const hlo::NumberPack& pack, PJRT_Device* device) {
  const int64_t count = std::ssize(pack.numbers);
  const int64_t width = byte_size(pack.dtype);
  std::vector<std::byte> bytes(count * width);
  for (int64_t i = 0; i < count; ++i)
    compile::number_in(graph, counts, pack.numbers[i]).store(pack.dtype, &bytes[i * width]);
  return Backend::get().client().upload(device, {bytes.data(), pack.dtype, {&count, 1}});
}

trace::LayoutPtr room_at(const std::vector<trace::LayoutPtr>& rooms, size_t index) {
  return rooms.empty() ? nullptr : rooms[index];
}

[[noreturn]] void raise(lower::Raises kind, const std::string& message) {
  TORCH_CHECK_INDEX(kind != lower::Raises::index_error, message);
  TORCH_CHECK_VALUE(kind != lower::Raises::value_error, message);
  C10_THROW_ERROR(Error, message);
}

}  // namespace

Launch::Launch(trace::Tape& tape, const trace::Graph& graph, std::shared_ptr<const Program> program,
               int device, const hlo::Ints& counts, Headroom& headroom)
    : program_(std::move(program)), outputs_(graph.outputs), thread_(graph.nodes.back()->thread) {
  compile::obey_thread_count();
  const compile::Interface& interface = program_->interface;
  const compile::Placement* placement = interface.placement.get();
  std::span<PJRT_Device* const> devices = Backend::get().client().devices();
  if (placement == nullptr) devices = devices.subspan(device, 1);
  std::vector<PJRT_Buffer*> arguments;
  arguments.reserve(devices.size() * (graph.inputs.size() + interface.packs.size()));
  std::vector<pjrt::BufferPtr> packs;
  for (size_t i = 0; i < devices.size(); ++i) {
    for (size_t k = 0; k < graph.inputs.size(); ++k) {
      trace::Cell& input = *graph.inputs[k];
      arguments.push_back(placement != nullptr
                              ? on_all_devices(input).buffers[i]->raw()
                              : on_device(input, device, room_at(interface.input_rooms, k)).raw());
    }
    for (const hlo::NumberPack& pack : interface.packs) {
      arguments.push_back(packs.emplace_back(upload_pack(graph, counts, pack, devices[i]))->raw());
    }
  }
  hlo::Ints kept;
  for (const int64_t index : interface.donated) {
    trace::Cell* input = graph.inputs[index];
    if (input->shared || std::cmp_greater(c10::raw::intrusive_ptr::use_count(input), input->uses))
      kept.push_back(index);
  }
  const bool is_on_device = !Executor::current().interprets() && placement == nullptr;
  if (is_on_device && headroom.check(graph, *program_, kept, device)) kept = interface.donated;
  is_sure_ = is_on_device && program_->has_succeeded;

  const auto promise = std::make_shared<std::promise<Clock::time_point>>();
  ended_ = promise->get_future().share();
  const size_t result_count = outputs_.size() + (interface.checks.empty() ? 0 : 1);
  std::vector<pjrt::BufferPtr> results = program_->executable->launch(
      devices, arguments, kept, result_count, [promise](const std::exception_ptr& error) {
        error ? promise->set_exception(error) : promise->set_value(Clock::now());
      });

  Ledger& ledger = Ledger::of(device);
  for (const int64_t index : interface.donated) {
    if (std::ranges::binary_search(kept, index)) continue;
    graph.inputs[index]->charge = {};
    new_bytes_ -= graph.inputs[index]->layout->bytes;
  }
  new_bytes_ += program_->executable->scratch_bytes();
  const Charge scratch(ledger, program_->executable->scratch_bytes());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (placement != nullptr) {
      outputs_[i]->shards = placement->shards_of(i, results, result_count);
    } else {
      outputs_[i]->buffer = std::move(results[i]);
      outputs_[i]->room = room_at(interface.output_rooms, i);
    }
    outputs_[i]->state = trace::Cell::State::ready;
    outputs_[i]->is_running = true;
    charge(*outputs_[i], ledger);
    new_bytes_ += outputs_[i]->layout->bytes;
  }
  for (const CheckSite& site : interface.checks) {
    const trace::Node& node = *graph.nodes[site.node];
    if (node.in_doubt) doubter_ = node.thread;
    // Without a risk, nothing was foreseen: it waits for a replica, or for Ctrl-C.
    is_sure_ &= !node.in_doubt && node.signature->risk != trace::Signature::Risk::none &&
                node.signature->functions.empty();
  }
  if (!interface.checks.empty()) report_ = std::move(results.back());
  if (accounts::are_kept) {
    for (const trace::Node* node : graph.nodes) sites_.push_back({node->signature, node->location});
  }
  nodes_ = tape.take(graph);
  static Metric& aliases = Metric::named("InputOutputAliasCount");
  aliases.add(static_cast<double>(interface.donated.size() - kept.size()));
}

std::exception_ptr Launch::error_at(const CheckSite& site, const hlo::Ints& report) const {
  if (site.is_host_call) return compile::claim_host_error(report[site.position]);
  std::string message = site.message;
  for (int32_t i = 1; i <= site.detail_count; ++i) {
    const size_t gap = message.find("{}");
    if (gap != std::string::npos) message.replace(gap, 2, text(report[site.position + i]));
  }
  try {
    raise(site.raises, message);
  } catch (...) {
    return std::current_exception();
  }
}

// Its outputs stay marked as running, which only keeps foresight from reading them.
void Launch::let_go() {
  outputs_.clear();
  report_ = nullptr;
  nodes_.clear();
}

std::optional<trace::Unwinding> Launch::conclude() {
  static Metric& time = Metric::named("ExecuteTime");
  for (trace::Cell* output : outputs_) output->is_running = false;
  time.add_span(start_, ended_.get());
  program_->has_succeeded = true;
  if (!sites_.empty()) accounts::add_program(sites_, start_, ended_.get());
  std::optional<trace::Unwinding> unwinding;
  if (!report_) return unwinding;
  hlo::Ints report(program_->interface.report_length);
  report_->download(report.data(), report.size() * sizeof(int64_t));
  for (const CheckSite& site : program_->interface.checks) {
    if (report[site.position] == 0) continue;
    const trace::Node& node = *nodes_[site.node];
    if (unwinding) {
      unwinding->add(node, error_at(site, report));
    } else {
      unwinding.emplace(node, error_at(site, report));
    }
  }
  if (unwinding) unwinding->sweep_computed(nodes_);
  return unwinding;
}

trace::Nodes Launch::retract() {
  for (trace::Cell* output : outputs_) {
    output->buffer = nullptr;
    output->shards = nullptr;
    output->state = trace::Cell::State::pending;
  }
  return std::move(nodes_);
}

}  // namespace lazuli::run
