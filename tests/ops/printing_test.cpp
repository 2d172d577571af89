#include <gtest/gtest.h>

#include <cmath>

#include "wick/ops.h"

namespace wick::test {
namespace {

TEST(Printing, AlignsElementsInOneNotation) {
  EXPECT_EQ(to_string(Tensor::from<float>({1.5F, -20, NAN, INFINITY}, {2, 2})),
            "tensor([[  1.5000, -20.0000],\n        [     nan,      inf]])");
  EXPECT_EQ(to_string(Tensor::from<double>({1e-6, 1}, {2})),
            "tensor([1.0000e-06, 1.0000e+00], dtype=f64)");
  EXPECT_EQ(to_string(full({}, 3).requires_grad_()), "tensor(3., requires_grad)");
  EXPECT_EQ(to_string(gt(arange(2), 0).view({2, 1, 1})),
            "tensor([[[false]],\n\n        [[ true]]], dtype=bool)");
}

TEST(Printing, ShortensWhatIsLongOrUnreadable) {
  EXPECT_EQ(to_string(arange(2000)),
            "tensor([   0,    1,    2, ..., 1997, 1998, 1999], shape=[2000], dtype=i64)");
  EXPECT_EQ(to_string(zeros({0, 3})), "tensor([], shape=[0, 3])");
  EXPECT_EQ(to_string(zeros({32}).to(DType::q8_0)), "tensor(..., shape=[32], dtype=q8_0)");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
  EXPECT_LE(to_string(ones({100})).find('\n'), 80U);
}

TEST(Printing, CopiesOnlyWhatItShows) {
  for (const DType dtype : {DType::f32, DType::f8_e4m3}) {
    const Tensor column = arange(8, DType::f32).to(dtype).view({8, 1});
    const std::string text = to_string(column.expand({8, std::int64_t{1} << 50}));
    EXPECT_TRUE(text.starts_with("tensor([[0., 0., 0., ..., 0., 0., 0.],\n")) << text;
    EXPECT_NE(text.find("...,\n        [5., 5., 5., ..., 5., 5., 5.],"), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace wick::test
