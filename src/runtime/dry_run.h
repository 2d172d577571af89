#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "wick/device.h"

namespace wick {

/// While one lives, its thread has a device that computes nothing and only counts. That keeps
/// tensors in the dtypes that `like` would, and has no memory, so reading one gives zeros.
class DryRun {
 public:
  struct Cost {
    /// The most that was allocated at once, beyond what was before.
    std::int64_t peak_bytes = 0;
    /// Of the weights that only served lookups.
    std::int64_t lookup_bytes = 0;
    /// Of the experts, and the share of those that a token takes.
    std::int64_t expert_bytes = 0;
    double active_share = 1;
  };

  explicit DryRun(Device like);
  ~DryRun();
  DryRun(const DryRun&) = delete;
  DryRun& operator=(const DryRun&) = delete;

  Device device() const;
  std::int64_t allocated_bytes() const;
  /// Throws if `step` could not be captured, because it moves values to or from the host.
  Cost measure(const std::function<void()>& step) const;

  struct Tally;

 private:
  std::shared_ptr<Tally> tally_, outer_;
};

}  // namespace wick
