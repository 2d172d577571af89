#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace wick::tokenization {

/// What a lookup gives when there is no such id, rank or node.
inline constexpr std::int32_t kNone = -1;

/// A hash table from 64-bit keys to numbers from 0 up, in one flat array: a vocabulary loads
/// without an allocation per token, and a lookup touches one cache line.
class IdMap {
 public:
  explicit IdMap(std::size_t expected_size = 0)
      : slots_(std::bit_ceil(expected_size * 3 / 2 + 4)) {}

  std::int32_t find(std::uint64_t key) const { return slots_[locate(key)].value; }

  void set(std::uint64_t key, std::int32_t value) {
    if ((size_ + 1) * 3 > slots_.size() * 2) grow();
    Slot& slot = slots_[locate(key)];
    if (slot.value == kNone) ++size_;
    slot = {static_cast<std::uint32_t>(key >> 32), static_cast<std::uint32_t>(key), value};
  }

  static std::uint64_t pair_key(std::int32_t first, std::int32_t second) {
    return static_cast<std::uint64_t>(first) << 32 | static_cast<std::uint32_t>(second);
  }

 private:
  struct Slot {
    std::uint32_t high = 0;  // The key is in halves, so that a slot takes 12 bytes.
    std::uint32_t low = 0;
    std::int32_t value = kNone;

    std::uint64_t key() const { return std::uint64_t{high} << 32 | low; }
  };

  /// The slot that holds `key`, or else the free one that would.
  std::size_t locate(std::uint64_t key) const {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    std::uint64_t hash = (key + seed_) * kGoldenRatio;
    hash = (hash ^ hash >> 32) * kGoldenRatio;
    const std::size_t mask = slots_.size() - 1;
    std::size_t index = hash >> 32 & mask;
    while (slots_[index].value != kNone && slots_[index].key() != key) index = (index + 1) & mask;
    return index;
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (slot.value != kNone) slots_[locate(slot.key())] = slot;
    }
  }

  std::vector<Slot> slots_;
  std::size_t size_ = 0;
  /// Keeps a file from choosing keys that share a slot.
  std::uint64_t seed_ = std::random_device{}();
};

}  // namespace wick::tokenization
