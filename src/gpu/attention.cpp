#include "hlo/layers/attention.h"

#include <iomanip>
#include <sstream>
#include <unordered_set>

#include "gpu/passes.h"

namespace lazuli::gpu {
namespace {

/// Turns [batch, heads, length, features] into [batch, length, heads, features], and back.
const Ints length_first{0, 2, 1, 3};

bool suits_cudnn(const Attended& in, bool trains) {
  constexpr int64_t widest_head = 128;
  const int64_t features = in.query.size(3);
  const int64_t queries = in.query.size(2);
  const int64_t keys = in.key.size(2);
  if (!is_16_bit_float(in.query.dtype()) || features % 8 != 0 || features > widest_head ||
      in.scale.instruction().opcode != opcode::constant || (in.causal && queries != keys) ||
      keys == 1) {
    return false;
  }
  if (!in.mask.defined()) return !trains || queries > 1;
  return !in.causal && in.mask.dtype() == in.query.dtype() &&
         (!trains || (queries % 2 == 0 && keys % 2 == 0));
}

/// Whether `x` is a view of an array that has its length first, as a transformer's heads are.
bool has_length_first(Value x) {
  const Instruction& source = x.instruction();
  if (source.opcode != "stablehlo.transpose") return false;
  const Ints& from = source.ints("permutation");
  return from[2] < from[1];
}

std::string layouts_of(const std::vector<Ints>& orders) {
  std::vector<std::string> layouts;
  for (const Ints& order : orders)
    layouts.push_back(text("dense<[", order, "]> : tensor<", order.size(), "xindex>"));
  return text('[', layouts, ']');
}

/// From the innermost axis to the outermost.
Ints row_major(int64_t rank) {
  const Ints axes = range(rank);
  return {axes.rbegin(), axes.rend()};
}

class Call {
 public:
  explicit Call(const Attended& in) : in_(in), is_length_first_(has_length_first(in.query)) {
    if (!in.mask.defined()) return;
    // cuDNN makes NaN of minus infinity, where a query that sees no key has to give 0.
    const double very_low = in.mask.dtype() == DType::f16 ? -65504 : -0x1p41;
    const Shape shape{in.mask.dim(0), in.mask.dim(1), in.query.dim(2), in.key.dim(2)};
    bias_ = broadcast_to(maximum(in.mask, very_low), shape);
    sees_nothing_ = all(eq(in.mask, lowest(in.mask.dtype())), {3}, keep_dims);
  }

  Values output(bool trains) const {
    Values operands{laid_out(in_.query), laid_out(in_.key), laid_out(in_.value)};
    if (bias_.defined()) operands.push_back(bias_);
    const Type log_totals{DType::f32, pick(in_.query.shape(), range(3))};
    const Values results =
        call("", operands,
             trains ? std::vector{in_.query.type(), log_totals} : std::vector{in_.query.type()},
             is_length_first_, products({"bmm1", "bmm2"}));
    Value log_total = trains ? results[1] : full(log_totals.shape, 0, DType::f32);
    if (bias_.defined()) log_total = select(squeeze(sees_nothing_, {3}), 0, log_total);
    return {widened(unless_blind(results[0])), log_total};
  }

  Values gradients(Value output, Value log_total, Value grad) const {
    Values operands{laid_out(in_.query), laid_out(in_.key), laid_out(in_.value), log_total,
                    laid_out(unless_blind(grad))};
    if (bias_.defined()) operands.push_back(bias_);
    operands.push_back(laid_out(output));
    // PyTorch wants these gradients with their length first, whatever the operands had.
    Values grads = call(
        "Backward", operands, {in_.query.type(), in_.key.type(), in_.key.type()}, true,
        products({"bmm1_grad_gemm1", "bmm1_grad_gemm2", "bmm2_grad_gemm1", "bmm2_grad_gemm2"}));
    return {widened(grads[0]), widened(grads[1]), widened(grads[2])};
  }

 private:
  Value laid_out(Value x) const { return is_length_first_ ? transpose(x, length_first) : x; }
  Value unless_blind(Value x) const { return bias_.defined() ? select(sees_nothing_, 0, x) : x; }

  /// XLA learns the order of the operands' axes from these.
  std::string products(std::initializer_list<std::string_view> names) const {
    const int64_t heads = is_length_first_ ? 2 : 1;
    const int64_t length = 3 - heads;
    std::string json;
    for (const std::string_view name : names) {
      const bool gives_scores = name == "bmm1" || name == "bmm2_grad_gemm2";
      json += text('"', name, R"(_dot_dimension_numbers": {"lhs_contracting_dimensions": [)",
                   name.ends_with("gemm1") ? 2 : 3, R"(], "rhs_contracting_dimensions": [)",
                   gives_scores ? 3 : length, R"(], "lhs_batch_dimensions": [0, )",
                   gives_scores ? heads : 1, R"(], "rhs_batch_dimensions": [0, )", heads, "]}, ");
    }
    return json;
  }

  std::string configuration(const std::string& products) const {
    std::ostringstream scale;
    scale << std::setprecision(17) << in_.scale.instruction().elements[0].real();
    const Ints scores = bounds(with_dim(in_.query.shape(), 3, in_.key.dim(2)));
    return text(R"({"operation_queue_id": "0", "cudnn_fmha_backend_config": {)", products,
                R"("algorithm": {"algo_id": "0", "math_type": "TENSOR_OP_MATH", )",
                R"("tuning_knobs": {"17": "1", "24": "0"}, "is_cudnn_frontend": true, )",
                R"("workspace_size": "0"}, "fmha_scale": )", scale.str(),
                R"(, "intermediate_tensor_shape": {"element_type": ")",
                in_.query.dtype() == DType::f16 ? "F16" : "BF16", R"(", "dimensions": [)", scores,
                R"(], "layout": {"minor_to_major": [3, 2, 1, 0]}, )",
                R"("is_dynamic_dimension": [false, false, false, false]}, )",
                R"("is_flash_attention": true, "mask_type": ")", in_.causal ? "CAUSAL" : "NO_MASK",
                R"(", "dropout_rate": 0, "seed": 0, "sliding_window_length": 0, )",
                R"("max_seg_per_batch": 1, "is_paged_attention": false}})");
  }

  Values call(std::string_view direction, const Values& operands, std::vector<Type> results,
              bool gives_length_first, const std::string& products) const {
    results.push_back({DType::u8, {0}});  // XLA sizes this workspace
    std::vector<Ints> taken;
    std::vector<Ints> given;
    for (const Value& operand : operands) taken.push_back(row_major(operand.rank()));
    for (const Type& result : results) {
      const auto rank = std::ssize(result.shape);
      given.push_back(rank == 4 && gives_length_first ? Ints{3, 1, 2, 0} : row_major(rank));
    }
    const std::string target =
        text("__cudnn$fmha", bias_.defined() ? "ScaleBias" : "", "Softmax", direction);
    return emit({.opcode = "stablehlo.custom_call",
                 .operands = operands,
                 .types = std::move(results),
                 .attributes = {{"call_target_name", mlir_string(target)},
                                {"api_version", "2 : i32"},
                                {"backend_config", mlir_string(configuration(products))},
                                {"operand_layouts", layouts_of(taken)},
                                {"result_layouts", layouts_of(given)}}});
  }

  Attended in_;
  bool is_length_first_;
  Value bias_, sees_nothing_;
};

}  // namespace

void call_cudnn_attention(Builder& program) {
  std::unordered_set<const Instruction*> with_second_result;
  program.rewrite([&](const Instruction& instruction) {
    if (instruction.opcode == opcode::result && instruction.index == 1)
      with_second_result.insert(&instruction.operands[0].instruction());
    return Values();
  });
  program.rewrite([&](const Instruction& instruction) {
    const auto* how = instruction.as<Attention>();
    if (how == nullptr) return Values();
    const Values& operands = instruction.operands;
    const Attended in = how->inputs(operands);
    const bool trains = with_second_result.contains(&instruction) || how->gives_gradients;
    if (!suits_cudnn(in, trains)) return Values();
    return how->gives_gradients ? Call(in).gradients(operands[0], operands[1], operands[2])
                                : Call(in).output(trains);
  });
}

}  // namespace lazuli::gpu
