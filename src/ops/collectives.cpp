// The exchanges between replicas, as XLA's own collectives. `replicas` lists them all, in the order
// of the group. Where it is empty, the data passes through the host
// (device/own_ops/collectives.cpp).
#include "lower/lowering.h"

namespace lazuli::lower {
namespace {

class Exchange {
 public:
  /// The barriers chain the exchanges in the order of their calls, whatever XLA would prefer.
  Exchange(Value turn, const Values& sent, const Ints& replicas) : count_(std::ssize(replicas)) {
    require(count_ > 0, "replicas whose clients have met");
    group_ = {"replica_groups", text("dense<[[", replicas, "]]> : tensor<1x", count_, "xi64>")};
    sent_ = optimization_barrier(joined(sent, {turn}));
    turn_ = sent_.back();
    sent_.pop_back();
  }

  const Values& sent() const { return sent_; }

  Value sum(Value x) const {
    if (x.empty()) return x;
    if (is_bool(x.dtype())) return cast(sum(cast(x, DType::s32)), DType::pred);
    const Type scalar{x.dtype(), {}};
    return emit({.opcode = "stablehlo.all_reduce",
                 .operands = {x},
                 .types = {x.type()},
                 .attributes = {group_},
                 .regions = {region({scalar, scalar}, [](const Values& two) {
                   return Values{two[0] + two[1]};
                 })}})[0];
  }

  /// A sum of bits, to which all others add 0, keeps each NaN and each zero as it is.
  Value copy_from(Value is_root, Value x) const {
    if (is_complex(x.dtype()))
      return complex(copy_from(is_root, real(x)), copy_from(is_root, imag(x)));
    if (is_bool(x.dtype())) return sum(x & is_root);
    const Value bits = bitcast(x, unsigned_type(byte_size(x.dtype())));
    return bitcast(sum(select(is_root, bits, 0)), x.dtype());
  }

  Value stacked(Value x) const {
    const Type type{x.dtype(), joined({count_}, x.shape())};
    if (x.empty()) return full(type.shape, 0, type.dtype);
    return emit("stablehlo.all_gather", {unsqueeze(x, 0)}, type,
                {group_, {"all_gather_dim", int64_t{0}}});
  }

  Value transposed(Value x) const {
    if (x.empty()) return x;
    return emit("stablehlo.all_to_all", {x}, x.type(),
                {group_,
                 {"split_dimension", int64_t{0}},
                 {"concat_dimension", int64_t{0}},
                 {"split_count", count_}});
  }

  /// Adds the new turn. A replica cannot stay away if one of its ops has failed, so it tells the
  /// others, who then discard what it has sent.
  Values finish(const Values& received) const {
    const Value sound = sum(cast(ne(turn_, 0), DType::s32));
    check(eq(sound, count_), Raises::runtime_error,
          "An op has failed on another replica, before this collective.");
    Values results = optimization_barrier(joined(received, {constant(0, DType::s64), sound}));
    results.pop_back();
    return results;
  }

 private:
  int64_t count_;
  hlo::Attribute group_;
  Values sent_;
  Value turn_;
};

Values all_sum(Value turn, const Values& tensors, Ignored, const Ints& replicas) {
  const Exchange exchange(turn, tensors, replicas);
  Values sums;
  for (const Value& each : exchange.sent()) sums.push_back(exchange.sum(each));
  return exchange.finish(sums);
}

Values broadcast(Value turn, const Values& tensors, int64_t root, Ignored, const Ints& replicas) {
  const Exchange exchange(turn, tensors, replicas);
  const Value is_root = eq(emit("stablehlo.replica_id", {}, {DType::u32, {}}), replicas.at(root));
  Values copies;
  for (const Value& each : exchange.sent()) copies.push_back(exchange.copy_from(is_root, each));
  return exchange.finish(copies);
}

Values all_gather(Value turn, Value tensor, Ignored, const Ints& replicas) {
  const Exchange exchange(turn, {tensor}, replicas);
  return exchange.finish({exchange.stacked(exchange.sent()[0])});
}

/// `replicas` is given only if all of them send equal parts.
Values all_to_all(Value turn, Value tensor, Ignored, Ignored, Ignored, const Ints& replicas) {
  const Exchange exchange(turn, {tensor}, replicas);
  return exchange.finish({exchange.transposed(exchange.sent()[0])});
}

const Register registered{
    {"lazuli::all_sum", all_sum},
    {"lazuli::broadcast", broadcast},
    {"lazuli::all_gather", all_gather},
    {"lazuli::all_to_all", all_to_all},
};

}  // namespace
}  // namespace lazuli::lower
