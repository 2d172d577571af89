#pragma once

#include <string>
#include <string_view>

namespace wick::cuda {

/// The architecture that kernels are chosen and compiled for, and its limits.
struct Target {
  /// 10 × major + minor.
  int capability = 0;
  /// The most shared memory that a block can ask for.
  int shared_bytes = 0;
  int multiprocessors = 0;
  /// Whether a newer GPU stands in for this one, so that kernels reach it as PTX.
  bool emulated = false;

  /// Throws for a GPU older than Turing.
  static Target of(int capability);
  /// "sm_86", "86" or "sm_90a".
  static Target parse(std::string_view name);

  /// "sm_86" or "sm_90a".
  std::string name() const;

  bool has_bf16() const { return capability >= 80; }
  bool has_async_copy() const { return capability >= 80; }
  bool has_clusters() const { return capability >= 90; }
  bool has_dependent_launch() const { return capability >= 90; }
  /// Between these two, FP8 is fast only through other instructions than `mma.sync`.
  bool has_fp8_mma() const { return capability == 89 || capability >= 120; }
  bool has_wgmma() const { return capability == 90 && !emulated; }
};

}  // namespace wick::cuda
