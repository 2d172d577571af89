#include <filesystem>

#include "backends/cuda/api/shared_library.h"
#include "backends/cuda/cuda.h"
#include "backends/cuda/target.h"
#include "core/fail.h"
#include "core/os/system.h"
#include "support/files.h"

namespace wick::cuda {
namespace {

namespace fs = std::filesystem;

const LibraryRequest kAbsent{.name = "the absent library",
                             .files = {"absent.13", "absent.12"},
                             .symbols = {"cuInit"},
                             .remedy = "Get it."};

/// Puts a library that has cuInit into a folder. Each copy has a name of its own, since Windows
/// would give one that is loaded already.
LibraryRequest install_in(const fs::path& folder) {
  static int copies = 0;
  LibraryRequest request = kAbsent;
  request.files = {"absent.13", fmt::format("present.{}", ++copies)};
  fs::create_directories(folder);
  fs::copy_file(WICK_FAKE_DRIVER, folder / request.files.back());
  return request;
}

TEST(SharedLibrary, NamesTheFilesThePlacesAndTheRemedy) {
  const test::ScopedEnv folders("WICK_CUDA_LIBRARY_PATH",
                                os::kIsWindows ? "/first;/second" : "/first:/second");
  EXPECT_ERROR(SharedLibrary{kAbsent}, "the absent library (absent.13 or absent.12)");
  EXPECT_ERROR(SharedLibrary{kAbsent}, "not found in /first, /second, the system's library path");
  EXPECT_ERROR(SharedLibrary{kAbsent}, "Get it.");
}

TEST(SharedLibrary, SaysWhyAFileThatIsThereDidNotLoad) {
  const test::TempDir folder;
  folder.write("absent.12", "not a library");
  const test::ScopedEnv folders("WICK_CUDA_LIBRARY_PATH", folder.path().string());
  EXPECT_ERROR(SharedLibrary{kAbsent}, "One copy did not load");
}

TEST(SharedLibrary, NamesAMissingSymbol) {
  const test::TempDir folder;
  const test::ScopedEnv folders("WICK_CUDA_LIBRARY_PATH", folder.path().string());
  LibraryRequest request = install_in(folder.path());
  request.symbols.push_back("cuMoved");
  EXPECT_ERROR(SharedLibrary{request}, request.files.back() + " lacks cuMoved. Get it.");
}

TEST(SharedLibrary, FindsToolkitsEnvironmentsAndWheels) {
  struct Place {
    const char *variable, *on_linux, *on_windows;
  };
  for (const auto& [variable, on_linux, on_windows] : std::initializer_list<Place>{
           {"CUDA_HOME", "lib64", "bin"},
           {"CUDA_PATH", "lib64", "bin/x64"},
           {"CONDA_PREFIX", "lib", "Library/bin"},
           {"CONDA_PREFIX", "lib/python3.10/site-packages/nvidia/cublas/lib",
            "Lib/site-packages/nvidia/cublas/bin"},
           {"VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib",
            "Lib/site-packages/nvidia/cu13/bin/x86_64"},
           {os::kIsWindows ? "APPDATA" : "HOME",
            ".local/lib/python3.11/site-packages/nvidia/cudnn/lib",
            "Python/Python311/site-packages/nvidia/cudnn/bin"}}) {
    const test::TempDir root;
    root.write("conda-meta/history", "");
    const fs::path folder = root.path() / (os::kIsWindows ? on_windows : on_linux);
    const test::ScopedEnv active(variable, root.path().string());
    EXPECT_EQ(SharedLibrary(install_in(folder)).path().parent_path(), folder) << variable;
  }
}

TEST(Target, KnowsEachArchitecturesLimits) {
  EXPECT_EQ(Target::parse("75").shared_bytes, 65536);
  EXPECT_EQ(Target::parse("sm_80").shared_bytes, 166912);
  EXPECT_EQ(Target::parse("sm_86").shared_bytes, 101376);
  EXPECT_EQ(Target::parse("sm_88").shared_bytes, 101376);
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
