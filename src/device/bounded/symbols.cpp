// What PyTorch may ask of a size. Whatever the bounds do not decide costs a cut, unless PyTorch has
// said that a guess will do, or that it only wants an error if the answer is no.
#include "device/bounded/symbols.h"

#include <c10/core/SymNodeImpl.h>

#include <cmath>

#include "compile/embedder.h"

namespace lazuli::device::bounded {
namespace {

using c10::SymNode;

/// 0 if `a` is at least `b`, and positive otherwise.
Dim shortfall(const Dim& a, const Dim& b) {
  if (a.least() >= b.bound()) return 0;
  return a.bound() < b.least() ? 1 : larger(b - a, 0);
}

/// The losses there compare their arguments' shapes in Python, only to raise or to warn.
bool is_asked_by_torch_functional() {
  for (const std::string& frame : compile::embedder().frames()) {
    if (frame.starts_with("__bool__@")) continue;
    return frame.find("/torch/nn/functional.py:") != std::string::npos;
  }
  return false;
}

struct Symbol : c10::SymNodeImpl {
  bool is_int() override { return false; }
  bool is_bool() override { return false; }
  bool is_float() override { return false; }
  bool has_hint() override { return false; }
  SymNode wrap_int(int64_t number) override;
  SymNode wrap_bool(bool truth) override;
  SymNode wrap_float(double number) override;
};

/// A statement about sizes, as a size that is 0 where it holds and positive where it does not.
class Truth final : public Symbol {
 public:
  enum class Form : uint8_t { other, equal, unequal, either };

  explicit Truth(const Dim& failure, Form form = Form::other, const Dim& a = 0, const Dim& b = 0)
      : failure_(failure), form_(form), a_(a), b_(b) {}

  static SymNode of(const Dim& failure, Form form = Form::other, const Dim& a = 0,
                    const Dim& b = 0) {
    return c10::make_intrusive<Truth>(failure, form, a, b);
  }

  bool is_bool() override { return true; }
  SymNode clone() override { return of(failure_, form_, a_, b_); }
  std::string str() override { return !is_constant() ? "unknown" : holds() ? "True" : "False"; }
  bool is_constant() override { return constant_bool().has_value(); }
  std::optional<bool> constant_bool() override {
    const Dim failure = current(failure_);
    if (failure.least() <= 0 && failure.bound() > 0) return std::nullopt;
    return failure.bound() <= 0;
  }

  SymNode sym_and(const SymNode& other) override { return of(failure_ + failure_of(other)); }
  SymNode sym_or(const SymNode& other) override {
    return of(smaller(failure_, failure_of(other)), Form::either);
  }
  SymNode sym_not() override {
    const Form opposite = form_ == Form::equal     ? Form::unequal
                          : form_ == Form::unequal ? Form::equal
                                                   : Form::other;
    return of(shortfall(failure_, 1), opposite, a_, b_);
  }

  bool statically_known_true(const char*, int64_t) override { return constant_bool() == true; }
  bool guard_or_false(const char*, int64_t) override { return constant_bool() == true; }
  bool guard_or_true(const char*, int64_t) override { return constant_bool() != false; }
  bool guard_size_oblivious(const char*, int64_t) override { return holds(); }
  bool guard_bool(const char*, int64_t) override { return holds(); }

  bool bool_() override {
    const bool can_wait = (form_ == Form::equal || form_ == Form::unequal) && needs_cut() &&
                          a_.is_open() && b_.is_open() && is_asked_by_torch_functional();
    return can_wait && assume_equal(a_, b_) ? form_ == Form::equal : holds();
  }

  // Order is asked about for indices, which have to be right before a view is made with them. The
  // other forms come from inferring the -1 of a reshape.
  bool expect_true(const char*, int64_t) override {
    if (!needs_cut() || form_ == Form::other) return holds();
    if (form_ == Form::equal) return assume_equal(a_, b_) || holds();
    assume_zero(current(failure_),
                "cannot reshape a tensor with a bounded size: its real size leaves the -1 in the "
                "new shape ambiguous or impossible");
    return true;
  }

 private:
  static Dim failure_of(const SymNode& node) {
    if (const auto* truth = dynamic_cast<const Truth*>(node.get())) return truth->failure_;
    return node->guard_bool(__FILE__, __LINE__) ? 0 : 1;
  }

  bool needs_cut() { return !is_constant() && !is_known(failure_); }
  bool holds() {
    const std::optional<bool> proven = constant_bool();
    return proven ? *proven : real_size(failure_) == 0;
  }

  Dim failure_;
  Form form_;
  Dim a_, b_;  // that are equal or unequal
};

/// A float that was made from a size. It is known, as floats are inputs of a program anyway.
class Real final : public Symbol {
 public:
  explicit Real(double value) : value_(value) {}

  bool is_float() override { return true; }
  SymNode clone() override { return wrap_float(value_); }
  std::string str() override { return c10::str(value_); }
  double guard_float(const char*, int64_t) override { return value_; }

  SymNode add(const SymNode& other) override { return wrap_float(value_ + of(other)); }
  SymNode sub(const SymNode& other) override { return wrap_float(value_ - of(other)); }
  SymNode mul(const SymNode& other) override { return wrap_float(value_ * of(other)); }
  SymNode truediv(const SymNode& other) override { return wrap_float(value_ / of(other)); }
  SymNode pow(const SymNode& other) override { return wrap_float(std::pow(value_, of(other))); }
  SymNode neg() override { return wrap_float(-value_); }
  SymNode sym_min(const SymNode& other) override { return wrap_float(std::min(value_, of(other))); }
  SymNode sym_max(const SymNode& other) override { return wrap_float(std::max(value_, of(other))); }
  SymNode eq(const SymNode& other) override { return wrap_bool(value_ == of(other)); }
  SymNode ne(const SymNode& other) override { return wrap_bool(value_ != of(other)); }
  SymNode lt(const SymNode& other) override { return wrap_bool(value_ < of(other)); }
  SymNode le(const SymNode& other) override { return wrap_bool(value_ <= of(other)); }
  SymNode gt(const SymNode& other) override { return wrap_bool(value_ > of(other)); }
  SymNode ge(const SymNode& other) override { return wrap_bool(value_ >= of(other)); }

 private:
  static double of(const SymNode& node) { return node->guard_float(__FILE__, __LINE__); }

  double value_;
};

class Size final : public Symbol {
 public:
  explicit Size(const Dim& size) : size_(size) {}

  static SymNode make(const Dim& size) { return c10::make_intrusive<Size>(size); }
  static Dim of(c10::SymNodeImpl& node) {
    if (const auto* size = dynamic_cast<const Size*>(&node)) return size->now();
    return node.guard_int(__FILE__, __LINE__);
  }

  bool is_int() override { return true; }
  SymNode clone() override { return make(size_); }
  std::string str() override { return describe(now()); }
  bool is_constant() override { return !now().is_open(); }
  std::optional<int64_t> constant_int() override {
    const Dim size = now();
    return size.is_open() ? std::nullopt : std::optional(size.fixed());
  }
  std::optional<int64_t> maybe_as_int() override { return constant_int(); }
  int64_t guard_int(const char*, int64_t) override { return real_size(size_); }
  int64_t int_() override { return real_size(size_); }
  SymNode sym_float() override { return wrap_float(static_cast<double>(real_size(size_))); }

  SymNode add(const SymNode& other) override { return combined(other, std::plus<>()); }
  SymNode sub(const SymNode& other) override { return combined(other, std::minus<>()); }
  SymNode mul(const SymNode& other) override { return combined(other, std::multiplies<>()); }
  SymNode neg() override { return make(0 - now()); }
  SymNode sym_min(const SymNode& other) override { return combined(other, hlo::smaller); }
  SymNode sym_max(const SymNode& other) override { return combined(other, hlo::larger); }
  SymNode floordiv(const SymNode& other) override { return combined(other, floor_quotient); }
  SymNode mod(const SymNode& other) override {
    return combined(other, [](const Dim& a, const Dim& b) { return a - b * floor_quotient(a, b); });
  }

  SymNode eq(const SymNode& other) override {
    const Dim a = now();
    const Dim b = of(*other);
    return Truth::of(shortfall(a, b) + shortfall(b, a), Truth::Form::equal, a, b);
  }
  SymNode ne(const SymNode& other) override { return eq(other)->sym_not(); }
  SymNode ge(const SymNode& other) override { return Truth::of(shortfall(now(), of(*other))); }
  SymNode le(const SymNode& other) override { return Truth::of(shortfall(of(*other), now())); }
  SymNode lt(const SymNode& other) override { return ge(other)->sym_not(); }
  SymNode gt(const SymNode& other) override { return le(other)->sym_not(); }

 private:
  static Dim floor_quotient(const Dim& a, const Dim& b) {
    if (a.is_open() || b.is_open()) return quotient(a, b);
    TORCH_CHECK(b != 0, "integer division or modulo by zero");
    const int64_t truncated = a.fixed() / b.fixed();
    const bool rounded_up =
        truncated * b.fixed() != a.fixed() && (a.fixed() < 0) != (b.fixed() < 0);
    return rounded_up ? truncated - 1 : truncated;
  }

  Dim now() const { return current(size_); }

  SymNode combined(const SymNode& other, const std::function<Dim(const Dim&, const Dim&)>& how) {
    try {
      return make(how(now(), of(*other)));
    } catch (const hlo::NeedsFixedSize&) {
      return make(how(real_size(size_), real_size(of(*other))));
    }
  }

  Dim size_;
};

SymNode Symbol::wrap_int(int64_t number) { return Size::make(number); }
SymNode Symbol::wrap_bool(bool truth) { return Truth::of(truth ? 0 : 1); }
SymNode Symbol::wrap_float(double number) { return c10::make_intrusive<Real>(number); }

}  // namespace

c10::SymInt symbolic(const Dim& size) {
  return size.is_open() ? c10::SymInt(Size::make(size)) : c10::SymInt(size.fixed());
}

std::vector<c10::SymInt> symbolic(const Shape& shape) {
  std::vector<c10::SymInt> sizes;
  for (const Dim& size : shape) sizes.push_back(symbolic(size));
  return sizes;
}

Dim dim_of(const c10::SymInt& size) {
  if (!size.is_heap_allocated()) return size.as_int_unchecked();
  return Size::of(*size.toSymNodeImplUnowned());
}

Shape shape_of(c10::SymIntArrayRef sizes) {
  Shape shape;
  shape.reserve(sizes.size());
  for (const c10::SymInt& size : sizes) shape.push_back(dim_of(size));
  return shape;
}

bool is_ours(const c10::SymNodeImpl& node) { return dynamic_cast<const Symbol*>(&node) != nullptr; }

}  // namespace lazuli::device::bounded
