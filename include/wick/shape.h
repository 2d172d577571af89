#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "wick/export.h"

namespace wick {

/// A short list of sizes, strides or dimensions, stored inline.
class WICK_API Shape {
 public:
  static constexpr int kMaxRank = 8;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> values)
      : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const std::int64_t> values);

  int rank() const { return rank_; }
  /// The product of the sizes. Throws if one is negative or the product overflows.
  std::int64_t numel() const;

  std::int64_t operator[](int index) const { return values_[index]; }
  std::int64_t& operator[](int index) { return values_[index]; }
  const std::int64_t* begin() const { return values_.data(); }
  const std::int64_t* end() const { return values_.data() + rank_; }

  void push_back(std::int64_t value) { insert(rank_, value); }
  void insert(int index, std::int64_t value);
  void erase(int index);

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  std::array<std::int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

/// "[2, 3]".
WICK_API std::string to_string(const Shape& shape);

}  // namespace wick
