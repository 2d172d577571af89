#include "ops/trials.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "core/fail.h"

// Every op case passes through Trials, so a fault here would let them all pass.
namespace wick::test {
namespace {

using ::testing::HasSubstr;

bool accepted(DType dtype, double found, Bounded wanted) {
  Trials trials(Device::cpu(), Trials::Mode::check_values, 0);
  Array x = constant_array({}, dtype, found);
  trials.attempt("", [&] { trials.expect("x", trials.place("x", x), {{}, dtype, {wanted}}); });
  return trials.report().empty();
}

TEST(Trials, AllowsTheErrorAndOneRounding) {
  EXPECT_TRUE(accepted(DType::bf16, 256, {256.9}));
  EXPECT_FALSE(accepted(DType::bf16, 258, {256.9}));
  EXPECT_TRUE(accepted(DType::bf16, 258, {256.9, 0.2}));
  EXPECT_TRUE(accepted(DType::f16, kInfinity, {65520}));
  EXPECT_FALSE(accepted(DType::f16, kInfinity, {65519}));
  EXPECT_FALSE(accepted(DType::f16, 0, {0x1p-24}));
  EXPECT_FALSE(accepted(DType::f32, 1 + 0x1p-23, {1}));
}

TEST(Trials, MatchesNanAndInfinityOnlyWithThemselves) {
  EXPECT_TRUE(accepted(DType::f16, NAN, {NAN}));
  EXPECT_FALSE(accepted(DType::f16, NAN, {1, 1e9}));
  EXPECT_FALSE(accepted(DType::f16, 1, {NAN}));
  EXPECT_FALSE(accepted(DType::f32, 1e38, {kInfinity, kInfinity}));
}

TEST(Trials, DescribesAFailure) {
  Trials trials(Device::cpu(), Trials::Mode::check_values, 0);
  Array x{{2, 2}, DType::f16, {0, 0, 3, 5}};
  trials.attempt("the title", [&] {
    trials.expect("out", trials.place("x", x, Layout::transposed),
                  exactly(constant_array({2, 2}, DType::f16, 0)));
  });
  EXPECT_EQ(trials.report(),
            "1 of 1 cases failed on cpu:\n"
            "case 1: the title\n"
            "    x: f16 [2, 2], transposed, strides [1, 2]\n"
            "  > out[1, 0] is 3, not 0 within 0; 2 of 4 are wrong (0 NaN), by up to 5, the last at "
            "[1, 1]\n");
}

TEST(Trials, GoesOnAfterFailuresAndStaysShort) {
  Trials trials(Device::cpu(), Trials::Mode::launch_only, 0);
  for (int i = 0; i < 1000; ++i) trials.attempt("title", [] { fail("no kernel"); });
  EXPECT_THAT(trials.report(), HasSubstr("1000 of 1000 cases failed"));
  EXPECT_THAT(trials.report(), HasSubstr("threw: no kernel"));
  EXPECT_LT(std::ranges::count(trials.report(), '\n'), 20);
}

}  // namespace
}  // namespace wick::test
