#include "ops/op_calls.h"

namespace wick::test {

Calls calls_of(std::initializer_list<std::initializer_list<Shape>> lists, int dim) {
  Calls calls;
  for (const auto& shapes : lists) {
    calls.push_back({.dim = dim});
    for (const Shape& shape : shapes) calls.back().operands.push_back({shape});
  }
  return calls;
}

Calls operator+(Calls a, const Calls& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Calls with_values(Calls calls, std::size_t operand, Values values, std::optional<DType> dtype) {
  for (Call& call : calls) call.operands[operand] = {call.operands[operand].shape, values, dtype};
  return calls;
}

Calls one_operand() {
  return calls_of({{kScalar},
                   {{0, 3}},
                   {{7}},
                   {{4, 64}},
                   {{3, 5, 9}},
                   {{2, 1, 2, 3, 1, 2, 2, 3}},
                   {{131, 257}}});
}

Calls two_operands() {
  return calls_of({{kScalar, kScalar},
                   {{5, 3}, kScalar},
                   {kScalar, {37}},
                   {{0, 3}, {1, 3}},
                   {{4, 64}, {4, 64}},
                   {{3, 5, 9}, {3, 5, 9}},
                   {{3, 1, 16}, {5, 1}},
                   {{131, 257}, {257}}});
}

Calls along_a_dimension() {
  return calls_of({{kScalar},
                   {{0, 3}},
                   {{1}},
                   {{9, 1}},
                   {{6, 33}},
                   {{5, 256}},
                   {{37, 1031}},
                   {{2, 50021}}},
                  -1) +
         calls_of({{{33, 6}}, {{3, 0}}, {{1031, 37}}}, 0) + calls_of({{{2, 17, 3, 8}}}, 1);
}

Calls along_nothing() { return calls_of({{{3, 0}}, {{2, 0, 5}}}, 1); }
Calls with_ties() { return with_values(calls_of({{{3, 700}}, {{3, 70, 2}}}, 1), 0, Values::ties); }
Calls with_masks() { return with_values(calls_of({{{9, 70}}, {{3, 2000}}}, 1), 0, Values::masked); }

Calls where_calls() {
  const Calls calls = calls_of({{kScalar, kScalar, kScalar},
                                {{0}, {1}, {2, 1}},
                                {{4, 64}, {4, 64}, {4, 64}},
                                {{3, 1, 9}, {5, 9}, kScalar},
                                {{131, 257}, {257}, {131, 1}}});
  return with_values(calls, 0, Values::any, DType::boolean);
}

Calls cat_calls() {
  return calls_of({{{5}}, {{2, 8}, {0, 8}, {3, 8}}, {{0, 2}, {0, 2}}}, 0) +
         calls_of({{{3, 2, 5}, {3, 4, 5}}}, 1) +
         calls_of({{{3, 7}, {3, 1}, {3, 64}}, {{70, 129}, {70, 200}}}, -1);
}

Calls select_calls(DType index) {
  const Calls calls = calls_of({{kScalar, {1}},
                                {{9}, {20}},
                                {{9, 5}, kScalar},
                                {{9, 5}, {0}},
                                {{11, 64}, {7}},
                                {{100, 577}, {90}}},
                               0) +
                      calls_of({{{3, 6, 5}, {8}}, {{0, 4}, {2}}, {{5, 33}, {4}}}, 1);
  return with_values(calls, 1, Values::indices, index);
}

Calls matmul_calls() {
  return calls_of({{{7}, {7}},
                   {{7}, {2, 7, 3}},
                   {{2, 5, 7}, {7}},
                   {{1, 1}, {1, 1}},
                   {{5, 1}, {1, 3}},
                   {{0, 4}, {4, 3}},
                   {{2, 0}, {0, 3}},
                   {{1, 64}, {64, 48}},
                   {{16, 32}, {32, 24}},
                   {{17, 33}, {33, 19}},
                   {{3, 5, 8}, {8, 6}},
                   {{5, 8}, {3, 8, 6}},
                   {{3, 4, 16}, {3, 16, 8}},
                   {{2, 1, 5, 9}, {3, 9, 4}},
                   {{130, 515}, {515, 70}},
                   {{3, 4096}, {4096, 8}}});
}

Calls linear_calls() {
  return calls_of({{{7}, {3, 7}},
                   {{0, 4}, {3, 4}, {3}},
                   {{2, 4}, {0, 4}},
                   {{2, 0}, {3, 0}, {3}},
                   {{1, 64}, {24, 64}, {24}},
                   {{2, 3, 33}, {17, 33}, {17}},
                   {{20, 576}, {40, 576}}});
}

Calls norm_calls(bool bias) {
  Calls calls;
  for (const Shape& shape :
       {Shape{1}, {0, 8}, {2, 0}, {5, 7}, {2, 3, 64}, {3, 576}, {3, 4096}, {9, 11009}}) {
    const OperandSpec row{{shape.end()[-1]}, Values::finite};
    calls.push_back({bias ? std::vector<OperandSpec>{{shape}, row, row}
                          : std::vector<OperandSpec>{{shape}, row}});
  }
  return calls;
}

}  // namespace wick::test
