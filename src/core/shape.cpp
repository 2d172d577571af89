#include "wick/shape.h"

#include "core/fail.h"

namespace wick {

Shape::Shape(std::span<const std::int64_t> values) {
  if (values.size() > kMaxRank) {
    fail("shape: {} dimensions are more than the limit of {}", values.size(), kMaxRank);
  }
  std::ranges::copy(values, values_.begin());
  rank_ = static_cast<int>(values.size());
}

std::int64_t Shape::numel() const {
  // Leaves room to count bytes and strides, even beside a size of 0, without overflow.
  constexpr std::int64_t kLimit = std::int64_t{1} << 59;
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : *this) {
    if (size < 0) fail("shape: {} has a negative size", *this);
    const bool surely_fits = (size | product) < (1 << 29);  // Spares the division.
    if (!surely_fits && size > kLimit / product) fail("shape: {} has too many elements", *this);
    empty |= size == 0;
    product *= std::max<std::int64_t>(size, 1);
  }
  return empty ? 0 : product;
}

void Shape::insert(int index, std::int64_t value) {
  if (rank_ == kMaxRank) fail("shape: {} is at the limit of {} dimensions", *this, kMaxRank);
  for (int i = rank_++; i > index; --i) values_[i] = values_[i - 1];
  values_[index] = value;
}

void Shape::erase(int index) {
  for (int i = index + 1; i < rank_; ++i) values_[i - 1] = values_[i];
  --rank_;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  return text + "]";
}

}  // namespace wick
