#include "ops/register.h"

#include <gtest/gtest.h>

#include "backends/cuda/cuda.h"
#include "core/backend.h"
#include "wick/error.h"

namespace wick::test {
namespace {

class SuiteTest : public ::testing::Test {
 public:
  SuiteTest(Suite suite, std::string device)
      : suite_(std::move(suite)), device_(std::move(device)) {}

  void TestBody() override {
    if (device_ == "cuda" && !cuda::gpu_present()) GTEST_SKIP() << "no NVIDIA GPU";
    const Device device = Device::open(device_);
    try {
      Backend::of(device).prepare([&] { run_suite(suite_, device, Trials::Mode::launch_only); });
    } catch (const Error& error) {
      // The cases whose kernels did compile can still run.
      ADD_FAILURE() << "prepare: " << error.what();
    }
    const Outcome outcome = run_suite(suite_, device, Trials::Mode::check_values);
    EXPECT_GT(outcome.cases, 0);
    if (!outcome.failures.empty()) FAIL() << outcome.failures;
  }

 private:
  Suite suite_;
  std::string device_;
};

}  // namespace

bool register_suites(const char* group, const std::vector<Suite>& suites) {
  // One device after the other, so that shards get equal shares of each.
  for (const std::string device : {"cpu", "cuda"}) {
    for (const Suite& suite : suites) {
      // GoogleTest owns the test that the factory returns.
      ::testing::RegisterTest(group, (suite.name + "/" + device).c_str(), nullptr, nullptr,
                              __FILE__, __LINE__,
                              [=]() -> ::testing::Test* { return new SuiteTest(suite, device); });
    }
  }
  return true;
}

}  // namespace wick::test
