#include "trace/op.h"

#include <algorithm>
#include <map>
#include <set>

namespace lazuli::trace {
namespace {

using Arguments = std::vector<c10::Argument>;

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

c10::TypeKind kind_of(const c10::TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : type)->kind();
}

bool holds_tensors(const c10::Argument& result) {
  return result.type()->isSubtypeOf(*c10::TensorType::get()) ||
         result.type()->isSubtypeOf(*c10::ListType::ofTensors());
}

int returned_argument(const c10::Argument& result, const Arguments& arguments) {
  if (!is_written(result)) return -1;
  const auto found = std::ranges::find_if(arguments, [&](const c10::Argument& argument) {
    return is_written(argument) && *argument.alias_info() == *result.alias_info();
  });
  return found == arguments.end() ? -1 : static_cast<int>(found - arguments.begin());
}

/// Where each argument of `functional` stands in `variant`; null if that is another op.
/// The `out=` form of a factory lacks the tensor options.
std::optional<std::vector<int>> match(const Arguments& functional, const Arguments& variant) {
  static const std::set<std::string> options{"dtype", "layout", "device", "pin_memory"};
  const auto inputs = std::ranges::count_if(variant, std::not_fn(&c10::Argument::is_out));
  const bool is_factory = std::ranges::count(functional, "pin_memory", &c10::Argument::name) > 0;
  std::vector<int> sources;
  int next = 0;
  for (const c10::Argument& argument : functional) {
    if (is_factory && inputs < std::ssize(variant) && options.contains(argument.name())) {
      sources.push_back(argument.name() == "dtype" ? Op::from_out_dtype : Op::from_nothing);
    } else if (next < inputs && *variant[next].real_type() == *argument.real_type()) {
      sources.push_back(next++);
    } else {
      return std::nullopt;
    }
  }
  return next == inputs ? std::optional(sources) : std::nullopt;
}

/// Null if this version of PyTorch lacks the operator.
std::optional<c10::OperatorHandle> find_op(const lower::Lowering& lowering) {
  const std::string& given = lowering.name();
  const std::string full = given.find("::") == std::string::npos ? "aten::" + given : given;
  const size_t dot = full.find('.');
  const auto handle = c10::Dispatcher::singleton().findSchema(
      {full.substr(0, dot), dot == std::string::npos ? "" : full.substr(dot + 1)});
  if (handle && lowering.arity() > handle->schema().arguments().size()) {
    bug(text("the lowering of ", full, " has too many parameters"));
  }
  return handle;
}

bool has_kernel(const c10::OperatorHandle& op, c10::DispatchKey key) {
  return op.hasKernelForDispatchKey(key);
}

/// Autograd sees only the pieces of such an op.
bool is_composite(const c10::OperatorHandle& op) {
  return has_kernel(op, c10::DispatchKey::CompositeImplicitAutograd) &&
         !has_kernel(op, c10::DispatchKey::CPU);
}

/// Whether a form of a lowered op is better left to its composite, which ends in lowered ops.
bool decomposes(const c10::OperatorHandle& variant) {
  return is_composite(variant) ||
         (has_kernel(variant, c10::DispatchKey::CompositeExplicitAutograd) &&
          std::ranges::any_of(variant.schema().arguments(), &c10::Argument::is_out));
}

}  // namespace

Op::Op(const c10::OperatorHandle& handle) : handle(handle), name(handle.schema().name()) {
  const c10::FunctionSchema& schema = handle.schema();
  hash = hash_of(text(name, '.', schema.overload_name()));
  for (const c10::Argument& argument : schema.arguments()) {
    Parameter& parameter = parameters.emplace_back();
    parameter.written = is_written(argument);
    parameter.is_out = argument.is_out();
    parameter.is_dtype = kind_of(argument.real_type()) == c10::TypeKind::ScalarTypeType;
    parameter.is_generator = kind_of(argument.type()) == c10::TypeKind::GeneratorType;
    if (const auto& preset = argument.default_value(); preset && preset->isInt()) {
      parameter.default_integer = preset->toInt();
    }
  }
  for (const c10::Argument& result : schema.returns()) {
    returned_arguments.push_back(returned_argument(result, schema.arguments()));
  }
  built_in = name.starts_with("aten::") || name.starts_with("lazuli::");
  has_static_results = std::ranges::all_of(schema.returns(), holds_tensors) &&
                       !handle.hasTag(at::Tag::dynamic_output_shape);
  calls = &Counter::named("xla::" + name.substr(name.find("::") + 2));
  host_calls = &Counter::named(name);
  kernel_calls = &Counter::named("interpreted::" + name.substr(name.find("::") + 2));
}

Op::Op(const c10::OperatorHandle& handle, const lower::Lowering& lowering, std::vector<int> sources)
    : Op(handle) {
  this->lowering = &lowering;
  this->sources = std::move(sources);
  for (size_t i = 0; i < this->sources.size(); ++i) {
    if (this->sources[i] >= 0)
      parameters[this->sources[i]].input_number = lowering.takes_as_input(i);
  }
  for (const int64_t hidden : lowering.traits().hidden_writes) {
    parameters.at(this->sources.at(hidden)).written = true;
  }
  for (Parameter& parameter : parameters) parameter.old_value_unused = parameter.is_out;
  if (lowering.traits().ignores_self) parameters.at(0).old_value_unused = true;
}

std::vector<std::unique_ptr<Op>> lowered_ops() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  std::multimap<std::string, c10::OperatorHandle> writers;
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    if (op && op->schema().is_mutable() && !decomposes(*op)) writers.emplace(name.name, *op);
  }

  std::vector<std::unique_ptr<Op>> ops;
  std::unordered_set<c10::OperatorHandle> taken;
  for (const lower::Lowering& lowering : lower::all_lowerings()) {
    const std::optional<c10::OperatorHandle> found = find_op(lowering);
    if (!found) continue;
    const c10::OperatorHandle& op = *found;
    if (!taken.insert(op).second) bug(text(lowering.name(), " has two lowerings"));
    if (is_composite(op)) {
      bug(text(lowering.name(), " is a composite, and a lowering would lose its derivative"));
    }
    const hlo::Ints same = hlo::range(std::ssize(op.schema().arguments()));
    ops.push_back(std::make_unique<Op>(op, lowering, std::vector<int>(same.begin(), same.end())));
  }

  for (const lower::Lowering& lowering : lower::all_lowerings()) {
    const std::optional<c10::OperatorHandle> found = find_op(lowering);
    if (!found) continue;
    const c10::FunctionSchema& schema = found->schema();
    const std::string stem = schema.name().substr(0, schema.name().rfind("_functional"));
    for (const std::string& name : {stem, stem + '_'}) {
      for (auto [at, end] = writers.equal_range(name); at != end; ++at) {
        const auto sources = match(schema.arguments(), at->second.schema().arguments());
        if (sources && taken.insert(at->second).second) {
          ops.push_back(std::make_unique<Op>(at->second, lowering, *sources));
        }
      }
    }
  }
  return ops;
}

}  // namespace lazuli::trace
