#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "wick/device.h"

namespace wick::test {

/// A fixture whose tests run on the CPU and on the GPU, and skip, visibly, where there is none.
/// Derive a suite from it, write TEST_P bodies, and end with ON_EVERY_DEVICE(Suite).
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  Device device() const { return *device_; }

 private:
  std::optional<Device> device_;
};

#define ON_EVERY_DEVICE(Suite)                                        \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& test) { return test.param; })

}  // namespace wick::test
