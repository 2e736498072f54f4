// Recording into a Function instead of onto the tape.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <unordered_map>

#include "trace/function.h"

namespace lazuli::run {

/// The captured code did something that a Function cannot hold. It can still be run as it stands.
struct NotCapturable : Error {
  using Error::Error;
};

/// A function, with what its parameters and numbers were when it was captured.
struct Captured {
  enum class Role : uint8_t {
    argument,
    closure,   // a storage from outside that the code used without being given it
    constant,  // data that the code uploaded, with which each use starts anew
  };

  struct Parameter {
    Role role{};
    c10::Storage storage;
    trace::CellPtr cell;  // before any write
    bool written = false;
  };

  trace::FunctionPtr function;
  c10::DeviceIndex device = 0;
  std::vector<Parameter> parameters;  // the arguments' distinct storages come first
  std::vector<Literal> numbers;
  std::vector<at::Generator> generators;  // of the random keys, in the order of drawing
};

/// While it lives, it takes the nodes that its thread records. None of them ever runs: afterwards
/// the storages from outside are as they were, and those made inside cannot be read.
class Capture {
 public:
  Capture(c10::DeviceIndex device, const std::vector<at::Tensor>& arguments);
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// The thread's innermost one, if any.
  static Capture* current();
  /// Throws NotCapturable inside a capture, as `finish` will if the code catches that.
  static void forbid(std::string_view action);
  static void note_key(int64_t key, const at::Generator& generator);

  /// For each operand of a node before it is made. Needs the device's lock.
  int32_t meet(const c10::Storage& storage);
  void add(std::unique_ptr<trace::Node> node);

  /// What the code did that it may not, or nothing.
  const std::string& refusal() const { return refusal_; }
  /// Whether it is what one of the storages holds by now.
  bool is_latest(const trace::Cell& cell) const;
  /// Whether the tensor shows an argument or something made inside, rather than a closure.
  bool owns(const at::Tensor& tensor) const;
  bool has_written(const at::Tensor& tensor) const;
  /// The function's outputs are the tensors' storages.
  Captured finish(const std::vector<at::Tensor>& outputs);

 private:
  struct Known {
    trace::CellPtr cell;  // the latest
    int32_t parameter = -1;
  };

  [[noreturn]] void refuse(std::string_view action);
  int32_t add_storage(const trace::CellPtr& cell);
  void add_parameter(Captured::Role role, const c10::Storage& storage);
  const Known* find(const at::Tensor& tensor) const;

  Capture* outer_;
  uint64_t start_ = trace::tick();
  std::string refusal_;
  trace::Nodes nodes_;  // they keep the cells alive by whose addresses we know them
  std::unordered_map<const trace::Cell*, int32_t> storage_of_;
  std::vector<Known> storages_;
  std::unordered_map<int64_t, int32_t> keys_;
  trace::Function function_;
  Captured captured_;
};

}  // namespace lazuli::run
