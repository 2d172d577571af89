#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "core/kernel_args.h"

namespace wick::test {

struct SamplingSetting {
  std::string_view name;
  SamplingRow row;
};

/// Each filter alone, and their combinations.
std::span<const SamplingSetting> sampling_settings();

/// The rows as `sample` takes them.
Tensor sampling_rows(const std::vector<SamplingRow>& rows, Device device);

}  // namespace wick::test
