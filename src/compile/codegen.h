#pragma once

#include "compile/flags.h"
#include "compile/pipeline.h"
#include "trace/tape.h"

namespace lazuli::compile {

struct Padding;
struct Placement;

/// Where a program reports one check. The report is an s64 vector, the program's last result.
struct CheckSite {
  int32_t node = 0;
  int32_t position = 0;  // of an element that is 0 unless the check failed; the details follow it
  int32_t detail_count = 0;
  bool is_host_call = false;  // then that element is the call's ticket
  lower::Raises raises{};
  std::string message;
};

/// A program's interface. Its parameters are the graph's inputs and then the packs; its results are
/// the graph's outputs and then, if it has checks, the report.
struct Interface {
  std::vector<hlo::NumberPack> packs;
  std::vector<CheckSite> checks;
  int32_t report_length = 0;
  hlo::Ints donated;  // the inputs whose memory an output takes over
  hlo::Ints heirs;    // those outputs
  /// Empty unless it is padded. Then each is null, or the `Cell::room` of that input or output.
  std::vector<trace::LayoutPtr> input_rooms, output_rooms;
  std::shared_ptr<const Placement> placement;  // under SPMD
  std::vector<trace::SignaturePtr> callers;    // of the host, which finds them while they are held
};

struct Source {
  std::string text;
  Interface interface;
  Barriers barriers = Barriers::anywhere;
  pjrt::Spread spread = pjrt::Spread::none;
};

/// `moving` tells, for each operand of each node in turn, whether its offset is an input of the
/// program; if it is empty, none is.
Source generate(const trace::Graph& graph, const Target& target,
                const std::vector<bool>& moving = {}, const AfterPass& after = {},
                const Padding* padding = nullptr);

/// The value that an entry of a NumberPack stands for in this graph, whose padding has these
/// `counts`.
Literal number_in(const trace::Graph& graph, const hlo::Ints& counts, int64_t entry);

}  // namespace lazuli::compile
