#include "debug/observer.h"

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "base/settings.h"
#include "compile/backend.h"
#include "compile/codegen.h"
#include "compile/preferences.h"
#include "debug/dump.h"
#include "debug/verify.h"
#include "trace/description.h"
#include "trace/op.h"

namespace lazuli::debug {
namespace {

using Lines = std::vector<std::string>;

using compile::DumpFormat;

const compile::Settings& settings() { return compile::Backend::get().settings; }

void append_to_file(const std::string& path, const std::string& contents) {
  std::ofstream file(path, std::ios::app);
  if (!(file << contents << std::flush)) {
    TORCH_WARN_ONCE("torch_xla cannot write to ", path);
  }
}

Hash hash_shown(const trace::Graph& graph, const Plan& plan) {
  return plan.key != Hash() ? plan.key : graph.identity();
}

std::string cause_text(const Occasion& occasion) {
  return text(describe(occasion.cause), occasion.op.empty() ? "" : text(" (", occasion.op, ')'));
}

void explain(std::string_view kind, const trace::Graph& graph, const Plan& plan,
             const Occasion& occasion, const Lines& findings) {
  Lines lines{std::string(80, '='),
              text(kind, " Cause"),
              "  " + cause_text(occasion),
              "Graph Info:",
              "  Graph Hash: " + hash_shown(graph, plan).hex(),
              text("  Number of Graph Ops: ", graph.op_count()),
              text("  Number of Graph Inputs: ", graph.inputs.size()),
              text("  Number of Graph Outputs: ", graph.outputs.size()),
              "Python Frame Triggered Execution:"};
  for (int64_t i = 0; i < std::min(std::ssize(occasion.frames), settings().explain_frames); ++i) {
    lines.push_back("  " + occasion.frames[i]);
  }
  std::string out;
  for (const std::string& line : hlo::joined(lines, findings))
    out += text(kind, " Analysis: ", line, '\n');
  if (settings().explain_file) {
    append_to_file(*settings().explain_file, out);
  } else {
    std::fputs(out.c_str(), stderr);
  }
}

void dump(const std::string& path, const trace::Graph& graph, const Plan& plan,
          const Occasion& occasion) {
  std::string out = text('[', cause_text(occasion), "]\nTensorsGraphInfo:\n");
  for (const std::string& frame : occasion.frames) out += text("  ", frame, '\n');
  const DumpFormat format = settings().dump_format;
  const std::string hash = hash_shown(graph, plan).hex();
  out += text("\nRoot Hashes: (", hash, ")\n\n## BEGIN_GRAPH\n");
  if (format == DumpFormat::text || format == DumpFormat::dot) {
    out += format == DumpFormat::text ? ir_text(graph) : dot_text(graph);
  } else {
    out += compile::generate(graph, compile::current_target().portable(), plan.moving).text;
  }
  append_to_file(path, text(out, "\nGraph Hash: ", hash, "\n\n## END_GRAPH\n\n"));
}

bool has_same_sizes(const trace::Signature& a, const trace::Signature& b) {
  return std::ranges::equal(a.operands, b.operands, [](const auto& x, const auto& y) {
    return x.view.sizes == y.view.sizes;
  });
}

bool is_in_library(const std::string* location) {
  return location != nullptr && location->find(" from ") != std::string::npos;
}

/// `shares_tensors` if the two graphs have an input in common, as two steps of one model do.
std::string_view advice(const trace::Signature& before, const trace::Signature& now,
                        const std::string* location, bool shares_tensors) {
  if (before.op != now.op) {
    if (!shares_tensors)
      return "This is another part of the program, which needs a program of its own.";
    if (is_in_library(location)) {
      return "A library took another path. That is usual once or twice; if it goes on, see which "
             "of "
             "its arguments changes.";
    }
    return "The program took another path. That is usual once or twice, as when an optimizer makes "
           "its state; if it goes on, replace branches on data with torch.where.";
  }
  if (!has_same_sizes(before, now) && !shares_tensors && now.operands.size() > 1) {
    return "The same op meets other tensors, of other sizes. If those are another layer's, nothing "
           "is wrong: each size is compiled once.";
  }
  if (!has_same_sizes(before, now)) {
    return "A shape changed. Pad inputs to a few fixed sizes, drop the last short batch, or "
           "declare a bound with torch_xla.bounded.";
  }
  if (describe(before) != describe(now)) {
    return "A type or a compiled-in argument changed. Keep it fixed, or pass the value as a "
           "tensor.";
  }
  return "An operand has other strides or lies in another storage. Make it contiguous if that goes "
         "on.";
}

}  // namespace

bool Observer::wants_frames() const { return settings().explain_level > 0 || settings().dump_file; }

bool Observer::verifies() const { return Verification::wanted(); }

std::function<void()> Observer::verification(const trace::Graph& graph, int device) {
  return [copy = Verification(graph), device]() mutable { copy.run(device); };
}

Lines Observer::compare(const Compiled& now) const {
  if (compiled_.empty()) return {"This is the first graph to be compiled."};
  const auto likeness = [&](const Compiled& earlier) {
    int64_t score = -std::abs(std::ssize(earlier.steps) - std::ssize(now.steps));
    for (size_t i = 0; i < std::min(earlier.steps.size(), now.steps.size()); ++i) {
      const trace::Signature& a = *earlier.steps[i].signature;
      const trace::Signature& b = *now.steps[i].signature;
      score += (a.op == b.op ? 4 : 0) + (a.hash == b.hash ? 1 : 0);
    }
    return score;
  };
  const Compiled& nearest = *std::ranges::max_element(compiled_, {}, likeness);
  const auto hash = [](const Step& step) { return step.signature->hash; };
  const auto [before, after] = std::ranges::mismatch(nearest.steps, now.steps, {}, hash, hash);
  const auto line = [](const auto& step, const std::vector<Step>& steps) -> std::string {
    if (step == steps.end()) return "the end of the graph";
    return text(describe(*step->signature),
                step->location != nullptr ? " in " + *step->location : "");
  };

  const bool shares_tensors = std::ranges::any_of(
      now.storages, [&](uint64_t born) { return nearest.storages.contains(born); });
  Lines lines{"Nearest Earlier Graph: " + nearest.key.hex()};
  const bool ended = before == nearest.steps.end() || after == now.steps.end();
  if (before != nearest.steps.end() || after != now.steps.end()) {
    lines.push_back(text("  They differ first at op ", after - now.steps.begin(), ':'));
    lines.push_back("    before: " + line(before, nearest.steps));
    lines.push_back("    now:    " + line(after, now.steps));
    lines.push_back(text(
        "  ",
        ended ? "The graph was cut at another point. Call sync() at the same point of each step."
              : advice(*before->signature, *after->signature, after->location, shares_tensors)));
  } else if (nearest.identity == now.identity) {
    lines.emplace_back(
        "  A view's offset moved, and is now an input; or the program had left the cache.");
  } else if (nearest.outputs != now.outputs) {
    lines.push_back(text("  The ops are the same, but ", now.outputs,
                         " results are still in use, against ", nearest.outputs,
                         ". Keep the same tensors alive at the end of each step."));
  } else {
    lines.emplace_back(
        "  The ops are the same, but other tensors are passed between them or kept.");
  }
  return lines;
}

void Observer::compiling(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) {
  recompiling_ = ++outlines_[graph.outline()] > 2;
  if (settings().log_graphs) {
    log_line("tensor",
             text("Compiling a graph of ", graph.op_count(), " ops, hash ", plan.key.hex()));
  }
  if (settings().explain_level == 0) return;
  Compiled now{plan.key, graph.identity(), {}, graph.outputs.size()};
  for (const trace::Node* node : graph.nodes)
    now.steps.push_back({node->signature, node->location});
  for (const trace::Cell* input : graph.inputs) now.storages.insert(input->born);
  explain("Compilation", graph, plan, occasion, compare(now));
  compiled_.push_front(std::move(now));
  if (compiled_.size() > remembered) compiled_.pop_back();
}

void Observer::compiled(Clock::duration waited) {
  if (settings().log_graphs) {
    log_line("tensor", text("Compiled in ",
                            fixed_point(std::chrono::duration<double>(waited).count(), 3), " s"));
  }
  if (recompiling_) blame(recompile_time_, waited, "compiling the same ops again for new shapes");
}

void Observer::running(const trace::Graph& graph, const Plan& plan, const Occasion& occasion) {
  static Metric& size = Metric::named("TensorsGraphSize");
  if (plan.compile) size.add(static_cast<double>(graph.op_count()));
  if (const auto& path = settings().dump_file) dump(*path, graph, plan, occasion);
  const std::string_view tier = plan.compile ? "compiled" : "interpreted";
  if (settings().log_graphs) {
    log_line("tensor", text("Executing a graph of ", graph.op_count(), " ops, ", tier, ", hash ",
                            hash_shown(graph, plan).hex()));
  }
  if (settings().explain_level == 0) return;
  constexpr int often = 10;
  const bool is_news = !plan.compile && plan.standing != run::Standing::small &&
                       ++interpreted_[graph.outline()] == often;
  Lines findings{text("Tier: ", tier)};
  if (!plan.compile && plan.standing != run::Standing::compiled)
    findings.push_back(text("  The graph is ", describe(plan.standing), '.'));
  if (settings().explain_level >= 2 || is_news)
    explain("Execution", graph, plan, occasion, findings);
}

void Observer::read_took(Clock::duration time, int64_t op_count) {
  constexpr int64_t too_few_to_optimise = 8;
  if (op_count < too_few_to_optimise) {
    blame(read_time_, time,
          "reading values (item(), an `if` on a tensor) after only a few ops each");
  }
}

void Observer::blame(Clock::duration& account, Clock::duration time, std::string_view activity) {
  account += time;
  if (warned_ || account < std::chrono::seconds(5) || 2 * account < Clock::now() - start_) return;
  warned_ = true;
  warning_ = text("torch_xla has spent most of this run (",
                  std::chrono::duration_cast<std::chrono::seconds>(account).count(), " s) ",
                  activity, ". Run with PT_XLA_DEBUG_LEVEL=2 to see the lines that cause it.");
}

}  // namespace lazuli::debug
