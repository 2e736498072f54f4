// The first tier's way of running one call: what its lowering says, as a list of kernels and loops.
// Writing one takes microseconds and generates no code, so it pays for shapes that never return.
#pragma once

#include <memory>
#include <span>
#include <variant>

#include "cpu/kernels/loop.h"
#include "cpu/kernels/work.h"
#include "hlo/value.h"

namespace lazuli::cpu {

struct Recipe {
  /// The workspace, then the first element of each operand, then of each new result.
  using Places = std::byte* const*;
  using Call = std::function<void(Places, const kernels::Team&)>;
  using Step = std::variant<kernels::Loop, Call>;

  /// A constant or a run-time number, and where it lies in the workspace.
  struct Scalar {
    int64_t offset = 0;
    DType dtype{};
    int64_t number = -1;
    uint64_t bits = 0;  // if it is no number
  };

  void set_scalars(std::byte* workspace, std::span<const Literal> numbers) const {
    for (const Scalar& scalar : scalars) {
      void* const place = workspace + scalar.offset;
      if (scalar.number < 0) {
        *static_cast<uint64_t*>(place) = scalar.bits;
      } else {
        numbers[scalar.number].store(scalar.dtype, place);
      }
    }
  }

  void run_steps(Places places, const kernels::Team& team) const {
    for (const Step& step : steps) {
      const auto* loop = std::get_if<kernels::Loop>(&step);
      loop != nullptr ? loop->run(places, team) : std::get<Call>(step)(places, team);
    }
  }

  int64_t workspace_bytes = 0;
  std::vector<Scalar> scalars;
  std::vector<Step> steps;
  /// Its steps are flat loops over operands and results, but for some on scalars alone.
  bool is_flat = false;
};

/// A value, and the strides that it has in memory or is to get there.
struct Laid {
  hlo::Value value;
  hlo::Ints strides;
};

struct Overwrite {
  int64_t operand = 0;  // which shares its memory with no other
  hlo::Value value;
};

/// `operands` are the parameters of the current Builder, and undefined `results` are skipped. Null
/// if the kernels lack something, or PyTorch's would be faster.
std::shared_ptr<const Recipe> write_recipe(const std::vector<Laid>& operands,
                                           const std::vector<Laid>& results,
                                           const std::vector<Overwrite>& overwrites);

}  // namespace lazuli::cpu
