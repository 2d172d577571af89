#pragma once

#include <algorithm>
#include <concepts>
#include <functional>
#include <ranges>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "wick/error.h"

namespace wick {

/// The sizes that a step's kernels are launched with. `holds` tells whether a step of another shape
/// can be padded to this one.
template <typename Shape>
concept StepSizes = std::equality_comparable<Shape> && requires(const Shape& shape) {
  { shape.holds(shape) } -> std::same_as<bool>;
};

/// Runs a step in many shapes: it gets their kernels ready, captures a few shapes, and pads others
/// to those. The step reads its inputs from tensors that exist beforehand, and writes its results
/// so.
template <StepSizes Shape>
class Runner {
 public:
  /// Between them, the `buckets` and `rehearse` launch every kernel that will be needed. The
  /// buckets, from the smallest to the largest, are captured.
  Runner(Device device, std::function<void(const Shape&)> step, std::vector<Shape> buckets,
         const std::function<void()>& rehearse)
      : device_(device),
        step_(std::move(step)),
        buckets_(std::move(buckets)),
        graphs_(buckets_.size()) {
    Backend& backend = Backend::of(device);
    backend.prepare([&] {
      rehearse();
      for (const Shape& bucket : buckets_) step_(bucket);
    });
    // The largest first, so that the others fit in its memory.
    for (std::size_t i = buckets_.size(); i-- > 0;) {
      graphs_[i] = backend.capture([this, i] { step_(buckets_[i]); });
    }
  }

  /// Waits for the steps in flight.
  ~Runner() {
    try {
      device_.synchronize();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a failed device runs nothing more.
    }
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// The shape to lay a step out in: the first bucket that holds it, or else its own.
  Shape padded(const Shape& needed) const {
    const auto bucket =
        std::ranges::find_if(buckets_, [&](const Shape& b) { return b.holds(needed); });
    return bucket == buckets_.end() ? needed : *bucket;
  }

  void run(const Shape& shape) const {
    const auto bucket = std::ranges::find(buckets_, shape);
    bucket == buckets_.end() ? step_(shape) : graphs_[bucket - buckets_.begin()]();
  }

 private:
  Device device_;
  std::function<void(const Shape&)> step_;
  std::vector<Shape> buckets_;
  std::vector<std::function<void()>> graphs_;
};

}  // namespace wick
