#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/fail.h"
#include "ops/cases.h"
#include "ops/op_table.h"

namespace wick::test {
namespace {

constexpr std::array kLayouts = {Layout::contiguous,    Layout::transposed, Layout::stepped,
                                 Layout::misaligned,    Layout::odd_rows,   Layout::broadcast_first,
                                 Layout::broadcast_last};
/// A call with a larger operand is made contiguous and in just one other layout.
constexpr std::int64_t kLargeOperand = 4096;

double draw(Random& random, Values values, DType dtype, std::int64_t index_limit) {
  const auto integer = [&](std::int64_t low, std::int64_t high) {
    return static_cast<double>(random.between(low, high));
  };
  if (dtype == DType::boolean) return integer(0, 1);
  switch (values) {
    case Values::bytes: return integer(0, 255 * 4) / 4;
    case Values::ties: return integer(0, 3);
    case Values::masked: return random.one_in(50) ? random.normal() : -kInfinity;
    case Values::shifted: return 1000 + 4 * random.normal();
    case Values::indices: return integer(0, index_limit - 1);
    default: return is_floating_point(dtype) ? 2 * random.normal() : integer(-12, 12);
  }
}

/// Few enough that some rows of a reduction stay free of NaN.
void plant_extremes(Random& random, Array& x) {
  constexpr std::array kFloats = {std::numeric_limits<double>::quiet_NaN(),
                                  kInfinity,
                                  -kInfinity,
                                  0.0,
                                  -0.0,
                                  1e-6,
                                  -1e-6,
                                  20.0,
                                  -20.0,
                                  100.0,
                                  -100.0,
                                  6e4,
                                  -1e4};
  // Their products overflow 32 bits, and stay exact in float64.
  constexpr std::array kIntegers = {0.0, -1.0, 255.0, 70001.0, 0x1p24 + 1, -0x1p26 - 3};
  const std::int64_t count = std::ssize(x.values);
  for (std::int64_t i = 0; i < std::min<std::int64_t>((count + 2) / 3, 40); ++i) {
    const double value = is_floating_point(x.dtype) ? random.pick(kFloats) : random.pick(kIntegers);
    x.values[random.between(0, count - 1)] = round_to(x.dtype, value);
  }
}

struct Setting {
  DType dtype;
  Layout layout;
  bool extremes;
};

std::vector<Array> draw_operands(Random& random, const Call& call, const Setting& setting) {
  const Shape& first = call.operands[0].shape;
  const int dim = call.dim < 0 ? call.dim + first.rank() : call.dim;
  const std::int64_t index_limit = first.rank() == 0 ? 1 : first[dim];
  std::vector<Array> arrays;
  for (const OperandSpec& operand : call.operands) {
    Array x = constant_array(operand.shape, operand.dtype.value_or(setting.dtype), 0);
    for (double& value : x.values) {
      value = round_to(x.dtype, draw(random, operand.values, x.dtype, index_limit));
    }
    if (setting.extremes && operand.values == Values::any) plant_extremes(random, x);
    arrays.push_back(std::move(x));
  }
  return arrays;
}

void run_call(Trials& trials, const OpCase& op, const Call& call, const Setting& setting) {
  std::vector<Array> arrays = draw_operands(trials.random(), call, setting);
  // Either one operand has the layout, or all have.
  const std::int64_t chosen = trials.random().between(-1, std::ssize(arrays) - 1);
  const bool broadcast =
      setting.layout == Layout::broadcast_first || setting.layout == Layout::broadcast_last;
  std::vector<Tensor> tensors;
  for (std::int64_t i = 0; i < std::ssize(arrays); ++i) {
    const bool laid_out = (chosen < 0 || chosen == i) && !(broadcast && call.operands[i].written);
    tensors.push_back(trials.place(fmt::format("operand {}", i), arrays[i],
                                   laid_out ? setting.layout : Layout::contiguous));
  }
  const Tensor result = op.run(tensors, call.dim);
  if (!trials.checks_values()) return;
  const Expected expected = op.reference(arrays, call.dim);
  trials.expect("result", result, expected, arrays);
  if (op.composed && trials.checks_composed()) {
    trials.expect("composed result", op.composed(tensors, call.dim), expected, arrays);
  }
}

std::vector<Setting> settings_for(Trials& trials, const Call& call, DType dtype) {
  const bool large = std::ranges::any_of(call.operands, [](const OperandSpec& operand) {
    return operand.shape.numel() > kLargeOperand;
  });
  if (large && trials.small()) return {};
  if (large || trials.small()) {
    const Layout other = trials.random().pick(std::span(kLayouts).subspan(1));
    return {{dtype, Layout::contiguous, false}, {dtype, other, true}};
  }
  std::vector<Setting> settings;
  for (const Layout layout : kLayouts) {
    for (const bool extremes : {false, true}) settings.push_back({dtype, layout, extremes});
  }
  return settings;
}

void run_row(Trials& trials, const OpCase& op) {
  for (const DType dtype : op.dtypes) {
    for (const Call& call : op.calls) {
      for (const Setting& setting : settings_for(trials, call, dtype)) {
        trials.attempt(
            fmt::format("{} {} {}, dim {}, {}{}", op.name, dtype, call.operands[0].shape, call.dim,
                        to_string(setting.layout), setting.extremes ? ", extreme values" : ""),
            [&] { run_call(trials, op, call, setting); });
      }
    }
  }
}

}  // namespace

std::vector<Suite> op_table_suites() {
  std::vector<Suite> suites;
  for (const OpCase& op : op_table()) {
    suites.push_back({op.name, [op](Trials& trials) { run_row(trials, op); }});
  }
  return suites;
}

}  // namespace wick::test
