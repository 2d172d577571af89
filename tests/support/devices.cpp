#include "support/devices.h"

#include "backends/cuda/cuda.h"

namespace wick::test {

void DeviceTest::SetUp() {
  if (GetParam() == "cuda" && !cuda::gpu_present()) GTEST_SKIP() << "no NVIDIA GPU";
  device_ = Device::open(GetParam());
}

}  // namespace wick::test
