#pragma once

#include <initializer_list>

#include "ops/op_table.h"

// The shapes that each family of ops is tried with.
namespace wick::test {

using Calls = std::vector<Call>;

constexpr Shape kScalar;

/// One call for each list of shapes.
Calls calls_of(std::initializer_list<std::initializer_list<Shape>> lists, int dim = 0);
Calls operator+(Calls a, const Calls& b);
/// The same calls, with other values or a fixed dtype for one operand.
Calls with_values(Calls calls, std::size_t operand, Values values, std::optional<DType> dtype = {});

Calls one_operand();
Calls two_operands();
Calls along_a_dimension();
/// Along a dimension of size 0.
Calls along_nothing();
Calls with_ties();
Calls with_masks();
Calls where_calls();
Calls cat_calls();
Calls select_calls(DType index);
Calls matmul_calls();
Calls linear_calls();
Calls norm_calls(bool bias);

}  // namespace wick::test
