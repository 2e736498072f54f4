#include "debug/reproducer.h"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "run/executor.h"
#include "trace/function.h"
#include "trace/kernel.h"
#include "trace/op.h"

namespace lazuli::debug {

using trace::Hole;

namespace {

constexpr int64_t most_listed = 64;

std::string python_float(double real) {
  if (!std::isfinite(real)) return text("float('", std::to_string(real), "')");
  std::array<char, 32> digits{};
  const std::string shortest(digits.data(), std::to_chars(digits.begin(), digits.end(), real).ptr);
  return shortest.find_first_of(".e") == std::string::npos ? shortest + ".0" : shortest;
}

std::string python_string(std::string_view raw) {
  std::string out = "'";
  for (const unsigned char byte : raw) {
    if (byte == '\'' || byte == '\\' || byte < ' ') {
      out += text("\\x", "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]);
    } else {
      out += static_cast<char>(byte);
    }
  }
  return out + "'";
}

std::string python_dtype(c10::ScalarType dtype) {
  return text("torch.", c10::getDtypeNames(dtype).first);
}

std::string python_constant(const c10::IValue& value) {
  if (value.isScalar()) return python_number(trace::to_literal(value.toScalar()));
  if (value.isString()) return python_string(value.toStringRef());
  return value.isDevice() ? "torch.device(device)" : "None";
}

class Writer {
 public:
  explicit Writer(const trace::Node& node) : node_(node), signature_(*node.signature) {}

  std::string program() {
    std::string out =
        "import os\nos.environ['XLA_TIER'] = 'compiled'\nimport torch, torch_xla\n"
        "torch.set_printoptions(precision=8)\n";
    if (signature_.default_dtype != c10::kFloat)
      out += text("torch.set_default_dtype(", python_dtype(signature_.default_dtype), ")\n");
    out += "for device in ('cpu', 'xla'):\n";
    for (size_t i = 0; i < node_.inputs.size(); ++i)
      out += text("    s", i, " = ", storage(i), ".to(device)\n");
    const c10::FunctionSchema& schema = signature_.op->handle.schema();
    std::string name = schema.name();
    name.replace(name.find("::"), 2, ".");
    std::vector<std::string> shown{
        "device", text("torch.ops.", name, '.',
                       schema.overload_name().empty() ? "default" : schema.overload_name(), '(',
                       arguments(), ')')};
    for (const trace::Signature::Write& write : signature_.writes)
      shown.push_back(text('s', write.input));
    return text(out, "    print(", shown, ")\n");
  }

 private:
  std::string storage(size_t index) {
    const trace::Layout& layout = *node_.inputs[index]->layout;
    const c10::Storage data = run::on_host(*node_.inputs[index]);
    const auto count = layout.bytes / static_cast<int64_t>(c10::elementSize(layout.dtype));
    if (count > most_listed) {
      return text("torch.from_file(", python_string(save(data, index)), ", size=", count,
                  ", dtype=", python_dtype(layout.dtype), ")");
    }
    const at::Tensor flat = trace::host_tensor(data, layout.dtype, {count}, {1});
    std::vector<std::string> elements;
    for (int64_t i = 0; i < count; ++i)
      elements.push_back(python_number(trace::to_literal(flat[i].item())));
    return text("torch.tensor([", elements, "], dtype=", python_dtype(layout.dtype), ")");
  }

  /// A failure here shows when the program is run. It must not hide the finding.
  std::string save(const c10::Storage& data, size_t index) {
    if (folder_.empty()) {
      std::error_code ignored;
      folder_ = std::filesystem::temp_directory_path(ignored) / "xla-verify-XXXXXX";
      mkdtemp(folder_.data());
    }
    std::string path = text(folder_, "/s", index, ".bin");
    std::ofstream(path, std::ios::binary)
        .write(static_cast<const char*>(data.data()), static_cast<std::streamsize>(data.nbytes()));
    return path;
  }

  std::string filling(const Hole& hole) const {
    if (hole.kind == Hole::Kind::operand) {
      const trace::Signature::Operand& operand = signature_.operands[hole.index];
      const bool is_retyped = operand.dtype != signature_.inputs[operand.input]->dtype;
      return text('s', operand.input,
                  is_retyped ? text(".view(", python_dtype(operand.dtype), ')') : "",
                  ".as_strided([", operand.view.sizes, "], [", operand.view.strides, "], ",
                  node_.offsets[hole.index], ')', operand.view.conjugate ? ".conj()" : "",
                  operand.view.negative ? "._neg_view()" : "");
    }
    const std::string number = python_number(node_.numbers[hole.index]);
    if (hole.kind == Hole::Kind::generator)
      return text("torch.Generator().manual_seed(", number, ')');
    if (hole.kind != Hole::Kind::host_scalar) return number;
    return text("torch.tensor(", number, ", dtype=", python_dtype(hole.dtype), ')');
  }

  std::vector<std::string> arguments() const {
    std::vector<std::vector<std::string>> items;
    for (const c10::IValue& value : signature_.arguments) {
      const c10::ArrayRef<c10::IValue> values =
          value.isList() ? value.toListRef() : c10::ArrayRef(value);
      std::ranges::transform(values, std::back_inserter(items.emplace_back()), python_constant);
    }
    for (const Hole& hole : signature_.holes)
      items[hole.argument][std::max(hole.item, 0)] = filling(hole);
    std::vector<std::string> all;
    for (size_t i = 0; i < items.size(); ++i) {
      const c10::IValue& value = signature_.arguments[i];
      const c10::Argument& argument = signature_.op->handle.schema().arguments()[i];
      if (signature_.op->parameters[i].is_dtype && value.isInt())
        items[i] = {python_dtype(value.toScalarType())};
      all.push_back(text(argument.kwarg_only() ? argument.name() + "=" : "",
                         value.isList() ? text('[', items[i], ']') : items[i][0]));
    }
    return all;
  }

  const trace::Node& node_;
  const trace::Signature& signature_;
  std::string folder_;
};

}  // namespace

std::string python_number(const Literal& number) {
  switch (number.category()) {
    case Category::boolean:
      return number.truth() ? "True" : "False";
    case Category::integer:
      return text(number.integer());
    case Category::floating:
      return python_float(number.real());
    default:
      return text("complex(", python_float(number.real()), ", ", python_float(number.imag()), ')');
  }
}

std::string reproducer(const trace::Node& node) {
  if (trace::calls_function(*node.signature))
    return "To find the op inside, write this loop or branch in plain Python and verify again.";
  return "This program shows it:\n\n" + Writer(node).program();
}

}  // namespace lazuli::debug
