#include "device/own_ops/byte_weights.h"

#include <torch/library.h>

#include "device/record.h"
#include "run/capture.h"
#include "run/executor.h"
#include "run/recipes.h"
#include "trace/infer.h"

namespace lazuli::device {
namespace {

using trace::Node;
using trace::Signature;

const trace::Op* op_named(const char* name) {
  return built_in_op(c10::Dispatcher::singleton().findSchemaOrThrow(name, ""));
}

/// The pending node that converts int8s into the product's operand, each in its place.
const Node* conversion_for(const Node& product, int32_t operand) {
  static const trace::Op* const copy = op_named("aten::copy_");
  const trace::Cell& cell = *product.inputs[operand];
  if (cell.state != trace::Cell::State::pending) return nullptr;
  const Signature& signature = *cell.producer->signature;
  if (signature.op != copy || signature.operands.size() != 2 || !signature.writes[0].replaces_all)
    return nullptr;
  const auto& [to, from] = std::tie(signature.operands[0], signature.operands[1]);
  const run::Capture* capture = run::Capture::current();
  const bool suits = from.dtype == c10::kChar && !from.view.negative && !to.view.negative &&
                     to.dtype == product.signature->operands[operand].dtype &&
                     from.view.sizes == to.view.sizes && from.view.strides == to.view.strides &&
                     (capture == nullptr || capture->is_latest(*cell.producer->inputs[1]));
  return suits ? cell.producer : nullptr;
}

/// The pending node that copies other weights into just these. torchao has one transpose them.
const Node* copy_for(const trace::Cell& weights, const lower::View& view) {
  static const trace::Op* const clone = op_named("aten::clone");
  if (weights.state != trace::Cell::State::pending || weights.producer->signature->op != clone)
    return nullptr;
  const run::Capture* capture = run::Capture::current();
  const bool suits = view.sizes == weights.layout->sizes &&
                     view.strides == weights.layout->strides &&
                     weights.layout->dtype == c10::kChar && !weights.producer->signature->open &&
                     !weights.producer->signature->operands[0].view.negative &&
                     (capture == nullptr || capture->is_latest(*weights.producer->inputs[0]));
  return suits ? weights.producer : nullptr;
}

at::Tensor mm_by_bytes_on_cpu(const at::Tensor& self, const at::Tensor& bytes) {
  return self.mm(bytes.to(self.scalar_type()));
}

}  // namespace

void read_weights_as_bytes(Node& node, run::Runtime& runtime, const run::Runtime::Lock& lock) {
  static const trace::Op* const mm = op_named("aten::mm");
  const Signature& plain = *node.signature;
  if (plain.op != mm || node.inputs.size() != 2 || plain.route != Signature::Route::lowered ||
      plain.operands[1].view.negative || plain.multiply_adds == 0 ||
      !run::Executor::current().interprets()) {
    return;
  }
  // Where the activations are int8 too, both are converted to int32.
  const bool is_integer = plain.operands[0].dtype == c10::kInt;
  const std::array conversions{is_integer ? conversion_for(node, 0) : nullptr,
                               conversion_for(node, 1)};
  if (conversions[1] == nullptr || (is_integer && conversions[0] == nullptr)) return;

  Hash key = plain.hash;
  auto inputs = node.inputs;
  auto offsets = node.offsets;
  for (size_t i = 0; i < conversions.size(); ++i) {
    if (conversions[i] == nullptr) continue;
    inputs[i] = conversions[i]->inputs[1];
    offsets[i] += conversions[i]->offsets[1];
    key.add(inputs[i]->layout->hash);
  }
  const Node* const copy = copy_for(*inputs[1], plain.operands[1].view);
  if (copy != nullptr) {
    inputs[1] = copy->inputs[0];
    offsets[1] = copy->offsets[0];
    key.add(copy->signature->hash);
  }
  if (inputs[0] == inputs[1]) return;
  if (runtime.find_signature(lock, key) == nullptr) {
    auto direct = c10::make_intrusive<Signature>();
    direct->op = op_named(is_integer ? "aten::_int_mm" : "lazuli::mm_by_bytes");
    direct->hash = key;
    direct->default_dtype = plain.default_dtype;
    direct->arguments = plain.arguments;
    direct->holes = plain.holes;
    direct->operands = plain.operands;
    for (size_t i = 0; i < conversions.size(); ++i) {
      direct->inputs.push_back(inputs[i]->layout);
      if (conversions[i] == nullptr) continue;
      direct->operands[i].dtype = c10::kChar;
      direct->operands[i].view.dtype = DType::s8;
      direct->operands[i].last_offset += conversions[i]->signature->operands[1].last_offset;
    }
    if (copy != nullptr) {
      direct->operands[1].view = copy->signature->operands[0].view;
      direct->operands[1].last_offset = copy->signature->operands[0].last_offset;
    }
    infer(*direct, {.offsets = offsets, .can_call_host = true, .on_lowered = run::add_recipe});
    runtime.add_signature(lock, std::move(direct));
  }
  Signature* const direct = runtime.find_signature(lock, key);
  if (direct->route == Signature::Route::immediate || direct->risk != Signature::Risk::none ||
      direct->results[0]->hash != plain.results[0]->hash) {
    return;
  }
  node.signature = trace::SignaturePtr::reclaim_copy(direct);
  node.inputs = std::move(inputs);
  node.offsets = std::move(offsets);
}

TORCH_LIBRARY_FRAGMENT(lazuli, m) { m.def("mm_by_bytes(Tensor self, Tensor bytes) -> Tensor"); }
TORCH_LIBRARY_IMPL(lazuli, CPU, m) { m.impl("mm_by_bytes", mm_by_bytes_on_cpu); }

}  // namespace lazuli::device
