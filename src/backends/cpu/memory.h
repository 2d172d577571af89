#pragma once

#include <cstdint>
#include <memory>

namespace wick::cpu {

/// Frees what `allocate` gave.
struct Deallocate {
  void operator()(void* data) const noexcept;

  std::int64_t bytes = 0;
};

using Allocation = std::unique_ptr<void, Deallocate>;

/// Uninitialized memory, aligned to 64 bytes. A large block takes up no physical memory until it is
/// written, and once freed it is kept for reuse, within a limit, to spare its page faults.
Allocation allocate(std::int64_t bytes);
std::shared_ptr<void> allocate_shared(std::int64_t bytes);

/// For memory that is filled at once and then read over and over, which is faster from huge pages.
Allocation allocate_in_huge_pages(std::int64_t bytes);

/// A kernel's temporary floats, uninitialized.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::int64_t count) : memory_(allocate(count * std::int64_t{sizeof(float)})) {}

  float* data() const { return static_cast<float*>(memory_.get()); }

 private:
  Allocation memory_;
};

}  // namespace wick::cpu
