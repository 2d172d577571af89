#include "backends/cuda/context.h"

#include "cuda/require_nvrtc.h"
#include "support/files.h"

namespace wick::cuda {
namespace {

const Kernel kFill{"fill", "Fill<f32>"};
const Kernel kBroken{"fill", "Fill<no_such_type>"};

class ContextTest : public ::testing::Test {
 protected:
  void SetUp() override { REQUIRE_NVRTC(); }
  void TearDown() override { set_warning_handler({}); }

  static Context turing() { return Context(make_dry_run_gpu(Target::of(75))); }

  const test::TempDir folder;
  const test::ScopedEnv cache{"WICK_CACHE_DIR", folder.path().string()};
  Context context = turing();
};

TEST_F(ContextTest, ALaterRunFindsItsKernelsInTheCache) {
  context.launch(kFill, {}, FillParams{});
  EXPECT_FALSE(context.kernels().entries().at(kFill.type).from_cache);
  Context later = turing();
  later.launch(kFill, {}, FillParams{});
  EXPECT_TRUE(later.kernels().entries().at(kFill.type).from_cache);
}

TEST_F(ContextTest, ChecksEachLaunchAgainstTheTarget) {
  context.launch(kFill, {.shared_bytes = 65536}, FillParams{});
  EXPECT_ERROR(context.launch(kFill, {.shared_bytes = 65537}, FillParams{}), "shared memory");
  EXPECT_ERROR(context.launch(kFill, {.threads = 288}, FillParams{}), "288 threads");
  EXPECT_ERROR(context.launch(kFill, {.grid = {0, 1, 1}}, FillParams{}), "0 blocks along x");
  EXPECT_ERROR(context.launch(kFill, {.grid = {1, 65536, 1}}, FillParams{}), "blocks along y");
  EXPECT_ERROR(context.launch({"fill", "Fill<f16>"}, {}, 0), "the host passes other parameters");
}

TEST_F(ContextTest, CountsStaticSharedMemoryToo) {
  EXPECT_ERROR(
      context.launch({"softmax", "Softmax<f32, true>"}, {.shared_bytes = 65536}, AxisParams{}),
      "shared memory");
}

TEST_F(ContextTest, TuringsLibrariesKnowNoBf16) {
  EXPECT_TRUE(context.multiply({{}, DType::f16, DType::f16}));
  EXPECT_FALSE(context.multiply({{}, DType::bf16, DType::bf16}));
}

TEST_F(ContextTest, PreparesTheStandInOfAKernelThatDoesNotCompile) {
  std::vector<std::string> warnings;
  set_warning_handler([&](std::string_view text) { warnings.emplace_back(text); });
  const auto work = [&] {
    context.launch(context.compiles<FillParams>(kBroken) ? kBroken : kFill, {}, FillParams{});
  };
  context.prepare(work);
  EXPECT_TRUE(context.kernels().entries().at(kFill.type).image);
  work();
  EXPECT_THAT(warnings, ::testing::ElementsAre(::testing::HasSubstr("Fill<no_such_type>")));
  EXPECT_ERROR(context.launch(kBroken, {}, FillParams{}), "\"no_such_type\" is undefined");
}

TEST_F(ContextTest, AGraphOwnsItsMemory) {
  const void* temporary = nullptr;
  const std::int64_t before = context.free_memory();
  auto graph = context.capture([&] { temporary = context.allocate(100).get(); });
  EXPECT_NE(context.allocate(100).get(), temporary);
  EXPECT_LT(context.free_memory(), before);
  graph = nullptr;
  EXPECT_EQ(context.free_memory(), before);
}

TEST_F(ContextTest, ACapturedStepCannotWait) {
  EXPECT_ERROR(context.capture([&] { context.gpu().synchronize(); }), "captured step");
  context.gpu().synchronize();
}

TEST_F(ContextTest, ReusesCachedMemoryBeforeItRunsOut) {
  const std::int64_t all = context.free_memory();
  context.allocate(all / 2);
  EXPECT_NE(context.allocate(all), nullptr);
  EXPECT_ERROR(context.allocate(all + 1), "out of memory");
}

}  // namespace
}  // namespace wick::cuda
