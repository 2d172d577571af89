#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/trials.h"

namespace wick::test {

enum class Values : std::uint8_t {
  /// Of either sign, and then again with NaN, infinities, zeros and extremes among them.
  any,
  finite,
  /// From 0 to 255, which every dtype can be converted to.
  bytes,
  /// A few distinct values.
  ties,
  /// Mostly -inf, like masked scores.
  masked,
  /// With a mean far larger than their spread.
  shifted,
  /// Positions along the call's dimension of the first operand.
  indices,
};

struct OperandSpec {
  Shape shape;
  Values values = Values::any;
  /// The dtype under test, unless given.
  std::optional<DType> dtype;
  /// The op writes it, so it cannot be broadcast.
  bool written = false;
};

struct Call {
  std::vector<OperandSpec> operands;
  int dim = 0;
};

using Inputs = std::span<const Tensor>;
using Arrays = std::span<const Array>;

/// A row of the table. Each call is made in each dtype and each layout.
struct OpCase {
  using Run = std::function<Tensor(Inputs, int dim)>;

  std::string name;
  std::vector<DType> dtypes;
  std::vector<Call> calls;
  Run run;
  std::function<Expected(Arrays, int dim)> reference;
  /// The composed definition, for a fused op.
  Run composed;
};

std::vector<OpCase> op_table();

}  // namespace wick::test
