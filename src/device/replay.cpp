#include "device/replay.h"

#include <c10/core/DefaultDtype.h>
#include <c10/util/flat_hash_map.h>

#include "compile/backend.h"
#include "device/generator.h"
#include "device/storage.h"
#include "run/runtime.h"
#include "trace/folding.h"

namespace lazuli::device {

using Role = run::Captured::Role;

namespace {

int64_t start_of(const at::Tensor& tensor) {
  return tensor.storage_offset() * tensor.element_size();
}

at::Tensor tensor_on(c10::Storage storage, c10::ScalarType dtype, const lower::View& view,
                     int64_t offset) {
  at::Tensor tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::XLA),
      c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(c10::IntArrayRef(view.sizes), view.strides,
                                                      offset);
  if (view.conjugate) tensor._set_conj(true);
  if (view.negative) tensor._set_neg(true);
  return tensor;
}

/// So that autograd notices a write to either.
void share_version(const at::Tensor& view, const at::Tensor& base) {
  if (!view.is_inference() && !base.is_inference())
    view.unsafeGetTensorImpl()->set_version_counter(base.unsafeGetTensorImpl()->version_counter());
}

/// A folded node has fixed offsets and needs all its inputs. Captures, SPMD and the debugging aids
/// look at each op.
bool may_fold(const std::vector<trace::Slot*>& slots, const hlo::Ints& shifts) {
  const compile::Backend& backend = compile::Backend::get();
  const auto has_failed = [](const trace::Slot* slot) {
    return slot->cell->state == trace::Cell::State::failed;
  };
  return run::Capture::current() == nullptr && !backend.is_partitioned() &&
         !backend.settings.keep_locations && !backend.settings.dump_file &&
         std::ranges::count(shifts, 0) == std::ssize(shifts) &&
         std::ranges::none_of(slots, has_failed);
}

}  // namespace

Hash form_of(const Tensors& arguments, bool with_offsets) {
  Hash form;
  form.add(static_cast<uint64_t>(c10::get_default_dtype_as_scalartype()));
  ska::flat_hash_map<const c10::StorageImpl*, size_t> firsts(2 * arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const at::Tensor& tensor = arguments[i];
    if (!tensor.is_xla() || !tensor.has_storage() || tensor.key_set().has(c10::DispatchKey::Python))
      throw run::NotCapturable("takes a tensor that is not a plain one on the xla device");
    const c10::IntArrayRef sizes = tensor.sizes();
    const c10::IntArrayRef strides = tensor.strides();
    form.add(static_cast<uint64_t>(tensor.scalar_type()) + (uint64_t{tensor.is_conj()} << 8) +
             (uint64_t{tensor.is_neg()} << 9) + (sizes.size() << 10) +
             (static_cast<uint64_t>(tensor.device().index()) << 32));
    for (size_t d = 0; d < sizes.size(); ++d) form.add(Hash(sizes[d], strides[d]));
    const size_t first = firsts.emplace(tensor.storage().unsafeGetStorageImpl(), i).first->second;
    form.add(Hash(first, start_of(tensor) - (with_offsets ? 0 : start_of(arguments[first]))));
    const run::Runtime::Lock lock = run::Runtime::of(tensor.device().index()).lock();
    form.add(slot_of(tensor.storage()).cell->layout->hash);
  }
  return form;
}

Replay::Replay(run::Capture& capture, const Tensors& arguments, const Tensors& outputs)
    : captured_(capture.finish(outputs)), folded_(trace::fold(*captured_.function)) {
  std::unordered_map<const c10::TensorImpl*, int32_t> positions;
  for (int32_t i = 0; i < std::ssize(arguments); ++i) {
    positions.try_emplace(arguments[i].unsafeGetTensorImpl(), i);
    const size_t next = arguments_.size();
    if (next < captured_.parameters.size() && captured_.parameters[next].role == Role::argument &&
        captured_.parameters[next].storage.is_alias_of(arguments[i].storage())) {
      arguments_.push_back(i);
      starts_.push_back(start_of(arguments[i]));
    }
  }

  const trace::Function& function = *captured_.function;
  std::vector<int32_t> parameters(function.storages.size(), -1);
  for (int32_t i = 0; i < std::ssize(captured_.parameters); ++i) {
    run::Captured::Parameter& parameter = captured_.parameters[i];
    if (parameter.role != Role::closure) parameter.storage = {};
    if (parameter.role == Role::constant) continue;
    parameter.cell.reset();
    parameters[function.parameters[i]] = i;
  }

  std::unordered_map<int32_t, int32_t> firsts;
  for (int32_t i = 0; i < std::ssize(outputs); ++i) {
    const at::Tensor& tensor = outputs[i];
    const int32_t storage = function.outputs[i].storage;
    const auto argument = positions.find(tensor.unsafeGetTensorImpl());
    outputs_.push_back({storage,
                        parameters[storage],
                        argument == positions.end() ? -1 : argument->second,
                        firsts.try_emplace(storage, i).first->second,
                        tensor.scalar_type(),
                        {trace::carrier_type(tensor.scalar_type()), tensor.sizes().vec(),
                         tensor.strides().vec(), tensor.is_conj(), tensor.is_neg()},
                        tensor.storage_offset()});
  }
}

std::vector<Literal> Replay::next_numbers() {
  std::vector<Literal> numbers = captured_.numbers;
  if (captured_.generators.empty() || !has_used_keys_.exchange(true)) return numbers;
  hlo::Ints keys;
  for (const at::Generator& generator : captured_.generators)
    keys.push_back(next_random_key(generator, {c10::kXLA, captured_.device}));
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (const int32_t key = captured_.function->keys[i]; key >= 0) numbers[i] = keys[key];
  }
  return numbers;
}

Tensors Replay::operator()(const Tensors& arguments) {
  const std::vector<Literal> numbers = next_numbers();
  run::Runtime& runtime = run::Runtime::of(captured_.device);
  run::Runtime::Lock lock = runtime.lock();

  const size_t count = captured_.parameters.size();
  const auto storage_of = [&](size_t i) -> const c10::Storage& {
    return i < arguments_.size() ? arguments.at(arguments_[i]).storage()
                                 : captured_.parameters[i].storage;
  };
  std::vector<trace::Slot> constants(count - arguments_.size());
  std::vector<trace::Slot*> slots(count);
  hlo::Ints shifts(count);
  for (size_t i = 0; i < count; ++i) {
    const run::Captured::Parameter& parameter = captured_.parameters[i];
    if (parameter.role == Role::constant) {
      slots[i] = &(constants[i - arguments_.size()] = {parameter.cell});
    } else {
      slots[i] = &slot_of(storage_of(i));
    }
    if (parameter.role == Role::argument) {
      const at::Tensor& argument = arguments[arguments_[i]];
      shifts[i] = start_of(argument) - starts_[i];
      if (parameter.written) argument.unsafeGetTensorImpl()->bump_version();
    } else {
      const trace::Layout& expected =
          *captured_.function->storages[captured_.function->parameters[i]];
      TORCH_CHECK(slots[i]->cell->layout->hash == expected.hash,
                  "A tensor that a compiled function holds has changed its size or type.");
    }
  }

  static Counter& nodes = Counter::named("ReplayedNode");
  trace::Unrolling unrolling(may_fold(slots, shifts) ? folded_ : *captured_.function, slots,
                             numbers, shifts);
  while (unrolling.advance()) {
    runtime.make_room(lock);
    runtime.raise_unreported(lock);
    if (const trace::Cell* failed = unrolling.failed_input()) runtime.raise(lock, *failed);
    runtime.append(lock, unrolling.make_node());
    nodes.add();
  }

  Tensors results;
  results.reserve(outputs_.size());
  for (const Output& output : outputs_) {
    if (output.is_argument >= 0) {
      results.push_back(arguments[output.is_argument]);
    } else if (output.parameter >= 0) {
      const auto width = static_cast<int64_t>(c10::elementSize(output.dtype));
      results.push_back(tensor_on(storage_of(output.parameter), output.dtype, output.view,
                                  output.offset + shifts[output.parameter] / width));
      if (output.parameter < std::ssize(arguments_))
        share_version(results.back(), arguments[arguments_[output.parameter]]);
    } else if (output.first < std::ssize(results)) {
      results.push_back(
          tensor_on(results[output.first].storage(), output.dtype, output.view, output.offset));
      share_version(results.back(), results[output.first]);
    } else {
      const at::Tensor whole =
          make_tensor(make_data(unrolling.slot(output.storage).cell, captured_.device));
      results.push_back(tensor_on(whole.storage(), output.dtype, output.view, output.offset));
    }
  }
  return results;
}

}  // namespace lazuli::device
