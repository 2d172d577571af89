#include <filesystem>

#include "cuda/api/shared_library.h"
#include "cuda/cuda.h"
#include "cuda/target.h"
#include "support/files.h"

namespace wick::cuda {
namespace {

const LibraryRequest kAbsent{
    "the absent library", {"libabsent.so.13", "libabsent.so.12"}, "Get it."};

/// Any real library will do in place of NVIDIA's.
std::filesystem::path some_library() { return SharedLibrary({"libm", {"libm.so.6"}, ""}).path(); }

TEST(SharedLibrary, NamesTheFilesThePlacesAndTheRemedy) {
  const test::ScopedEnv folders("WICK_CUDA_LIBRARY_PATH", "/first:/second");
  EXPECT_ERROR(SharedLibrary{kAbsent}, "the absent library (libabsent.so.13 or libabsent.so.12)");
  EXPECT_ERROR(SharedLibrary{kAbsent}, "not found in /first, /second, the system's library path");
  EXPECT_ERROR(SharedLibrary{kAbsent}, "Get it.");
}

TEST(SharedLibrary, SaysWhyAFileThatIsThereDidNotLoad) {
  const test::TempDir folder;
  folder.write("libabsent.so.12", "not a library");
  const test::ScopedEnv folders("WICK_CUDA_LIBRARY_PATH", folder.path().string());
  EXPECT_ERROR(SharedLibrary{kAbsent}, "One copy did not load");
}

TEST(SharedLibrary, FindsPipPackagesAndNamesAMissingSymbol) {
  const test::TempDir venv;
  const auto folder = venv.path() / "lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib";
  std::filesystem::create_directories(folder);
  std::filesystem::create_symlink(some_library(), folder / "libabsent.so.12");
  const test::ScopedEnv active("VIRTUAL_ENV", venv.path().string());

  const SharedLibrary library(kAbsent);
  double (*function)(double) = nullptr;
  library.bind(function, "cbrt");
  EXPECT_DOUBLE_EQ(function(27), 3);
  EXPECT_ERROR(library.bind(function, "no_such_symbol"), "lacks no_such_symbol");
}

TEST(Target, KnowsEachArchitecturesLimits) {
  EXPECT_EQ(Target::parse("75").shared_bytes, 65536);
  EXPECT_EQ(Target::parse("sm_80").shared_bytes, 166912);
  EXPECT_EQ(Target::parse("sm_86").shared_bytes, 101376);
  EXPECT_EQ(Target::parse("sm_90").name(), "sm_90a");
  EXPECT_FALSE(Target::parse("sm_100").has_wgmma());
  EXPECT_FALSE(Target::parse("sm_75").has_bf16());
  EXPECT_ERROR(Target::parse("sm_61"), "unknown architecture \"sm_61\"; expected one of sm_75");
  EXPECT_ERROR(Target::of(70), "needs Turing");
}

TEST(Device, AskingForAGpuNeverFallsBack) {
  EXPECT_ERROR(Device::open("cuda:999"), "cuda: ");
  EXPECT_ERROR(Device::open("cuda:x"), "expected auto, cpu, cuda or cuda:N");
  EXPECT_EQ(Device::open("auto").is_cpu(), !report().problem.empty());
}

}  // namespace
}  // namespace wick::cuda
