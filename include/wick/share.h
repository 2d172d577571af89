#pragma once

#include <algorithm>
#include <cstdint>

namespace wick {

/// The part of a dimension that one rank holds, under tensor parallelism.
struct Share {
  /// Implicit, as a process that works alone holds all.
  constexpr Share(std::int64_t all = 0) : whole(all), size(all) {}
  constexpr Share(std::int64_t all, std::int64_t first, std::int64_t end)
      : whole(all), start(first), size(end - first) {}

  /// As even as cuts at multiples of `unit` allow, with the larger shares first. Where there are
  /// fewer units than ranks, neighbours hold the same.
  static constexpr Share of(std::int64_t all, int rank, int ranks, std::int64_t unit = 1) {
    const std::int64_t units = (all + unit - 1) / unit;
    const auto cut = [&](std::int64_t at) { return std::min(at * unit, all); };
    if (units < ranks) return {all, cut(rank * units / ranks), cut(rank * units / ranks + 1)};
    const auto before = [&](std::int64_t r) {
      return r * (units / ranks) + std::min(r, units % ranks);
    };
    return {all, cut(before(rank)), cut(before(rank + 1))};
  }

  constexpr std::int64_t end() const { return start + size; }
  constexpr bool is_whole() const { return size == whole; }
  /// From heads to their elements.
  constexpr Share operator*(std::int64_t each) const {
    return {whole * each, start * each, end() * each};
  }
  /// The blocks that it touches.
  constexpr Share widened(std::int64_t block) const {
    return {whole, start / block * block, std::min((end() + block - 1) / block * block, whole)};
  }

  std::int64_t whole;
  std::int64_t start = 0;
  std::int64_t size;
};

}  // namespace wick
