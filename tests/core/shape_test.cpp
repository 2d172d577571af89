#include "wick/shape.h"

#include "core/layout.h"
#include "support/files.h"

namespace wick {
namespace {

TEST(Shape, IsAListOfSizes) {
  Shape shape = {2, 3};
  shape.insert(1, 7);
  shape.push_back(5);
  shape.erase(0);
  EXPECT_EQ(to_string(shape), "[7, 3, 5]");
  EXPECT_EQ(shape.numel(), 105);
  EXPECT_NE(shape, (Shape{7, 3}));
  EXPECT_EQ(to_string(Shape()), "[]");
  EXPECT_EQ(Shape().numel(), 1);
  EXPECT_EQ((Shape{4, 0}).numel(), 0);
}

TEST(Shape, HasALimitedRank) {
  Shape widest = {1, 1, 1, 1, 1, 1, 1, 1};
  EXPECT_ERROR(widest.push_back(1), "at the limit of 8 dimensions");
  EXPECT_ERROR(Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}), "9 dimensions are more than the limit of 8");
}

TEST(Shape, CountsWithoutOverflow) {
  constexpr std::int64_t kLarge = std::int64_t{1} << 32;
  EXPECT_EQ((Shape{kLarge, 3}).numel(), 3 * kLarge);
  EXPECT_ERROR(Shape({kLarge, kLarge}).numel(), "too many elements");
  EXPECT_ERROR(Shape({0, kLarge, kLarge}).numel(), "too many elements");
  EXPECT_ERROR(Shape({-2, -3}).numel(), "[-2, -3] has a negative size");
}

TEST(Shape, Broadcasts) {
  EXPECT_EQ(broadcast_shapes("op", {5, 1, 3}, {4, 1}), (Shape{5, 4, 3}));
  EXPECT_EQ(broadcast_shapes("op", {}, {2}), Shape{2});
  EXPECT_EQ(broadcast_shapes("op", {1, 0}, {0, 1}), (Shape{0, 0}));
  EXPECT_ERROR(broadcast_shapes("op", {0}, {2}), "op: cannot broadcast [0] with [2]");
}

TEST(Shape, InfersOneSize) {
  EXPECT_EQ(infer_shape("op", {2, 6}, {3, -1, 2}), (Shape{3, 2, 2}));
  EXPECT_EQ(infer_shape("op", {0, 6}, {-1, 4}), (Shape{0, 4}));
  EXPECT_ERROR(infer_shape("op", {6}, {-1, -1}), "op: cannot infer the -1 in [-1, -1]");
  EXPECT_ERROR(infer_shape("op", {0}, {0, -1}), "op: cannot infer the -1 in [0, -1]");
  EXPECT_ERROR(infer_shape("op", {6}, {4, -1}), "op: cannot arrange [6] as [4, -1]");
}

}  // namespace
}  // namespace wick
