#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <utility>

namespace wick::server {

/// A limited amount of something, which any thread may draw on. Copies draw on the same amount.
class Budget {
 public:
  class Share;

  explicit Budget(std::size_t total) : left_(std::make_shared<std::atomic<std::size_t>>(total)) {}

 private:
  std::shared_ptr<std::atomic<std::size_t>> left_;
};

/// A part of a budget, at first empty, which goes back when this is destroyed.
class Budget::Share {
 public:
  explicit Share(const Budget& budget) : left_(budget.left_) {}
  Share(Share&& other) noexcept : left_(std::move(other.left_)), size_(other.size_) {}
  ~Share() {
    if (left_) *left_ += size_;
  }

  /// Changes nothing, and returns false, if too little is left.
  [[nodiscard]] bool grow_to(std::size_t size) {
    if (size <= size_) return true;
    std::size_t left = *left_;
    do {
      if (left < size - size_) return false;
    } while (!left_->compare_exchange_weak(left, left - (size - size_)));
    size_ = size;
    return true;
  }

 private:
  std::shared_ptr<std::atomic<std::size_t>> left_;
  std::size_t size_ = 0;
};

}  // namespace wick::server
