// Comparisons, and operations on truths and bits.
#include "ops/pointwise.h"

namespace lazuli::lower {
namespace {

Value truth(Value x) { return cast(x, DType::pred); }
Value shift_left(Value a, Value b) { return a << b; }
Value shift_right(Value a, Value b) { return a >> b; }

constexpr Domain truthful = booleans | numbers;
constexpr Domain bit_fields = booleans | integers | wide_unsigned;

constexpr UnaryOp unary_ops[] = {
    {"logical_not", truthful, [](Value x) { return ~truth(x); }},
    {"bitwise_not", booleans | integers, [](Value x) { return ~x; }},
};

constexpr BinaryOp binary_ops[] = {
    {"eq", "Tensor Scalar", any_type, [](Value a, Value b) { return eq(a, b); }},
    {"ne", "Tensor Scalar", any_type, [](Value a, Value b) { return ne(a, b); }},
    {"lt", "Tensor Scalar", ordered, [](Value a, Value b) { return a < b; }},
    {"le", "Tensor Scalar", ordered, [](Value a, Value b) { return a <= b; }},
    {"gt", "Tensor Scalar", ordered, [](Value a, Value b) { return a > b; }},
    {"ge", "Tensor Scalar", ordered, [](Value a, Value b) { return a >= b; }},

    {"logical_and", "default", truthful, [](Value a, Value b) { return truth(a) & truth(b); }},
    {"logical_or", "default", truthful, [](Value a, Value b) { return truth(a) | truth(b); }},
    {"logical_xor", "default", truthful, [](Value a, Value b) { return truth(a) ^ truth(b); }},

    {"bitwise_and", "Tensor Scalar", bit_fields, [](Value a, Value b) { return a & b; }},
    {"bitwise_or", "Tensor Scalar", bit_fields, [](Value a, Value b) { return a | b; }},
    {"bitwise_xor", "Tensor Scalar", bit_fields, [](Value a, Value b) { return a ^ b; }},
    {"bitwise_left_shift", "Tensor Tensor_Scalar Scalar_Tensor", integers, shift_left},
    {"bitwise_right_shift", "Tensor Tensor_Scalar Scalar_Tensor", integers, shift_right},
    {"__lshift__", "Tensor Scalar", integers, shift_left},
    {"__ilshift__", "Tensor Scalar", integers, shift_left},
    {"__irshift__", "Tensor Scalar", integers, shift_right},
    {"__rshift__", "Tensor Scalar", integers, shift_right},
};

const Register unary_table{lowerings_of(unary_ops)};
const Register binary_table{lowerings_of(binary_ops)};

}  // namespace
}  // namespace lazuli::lower
