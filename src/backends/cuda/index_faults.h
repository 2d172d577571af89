#pragma once

#include "backends/cuda/api/driver.h"
#include "backends/cuda/kernels/params.h"

namespace wick::cuda {

/// Kernels cannot throw, so they leave an index that is out of range, or a division by 0, in pinned
/// host memory. The host looks there whenever it has waited for the GPU, which costs no copy.
class IndexFaults {
 public:
  explicit IndexFaults(driver::Context context);

  IndexFault* record() const { return record_; }
  /// Throws once for each fault that is recorded.
  void raise() const;

 private:
  /// Never freed, since graphs of other libraries may hold its address.
  IndexFault* record_;
};

}  // namespace wick::cuda
