#include "backends/cuda/disk_cache.h"

#include <fstream>

#include "core/files.h"
#include "support/files.h"

namespace wick::cuda {
namespace {

using namespace std::string_literals;

CompileJob job_for(const std::string& type, std::string_view architecture = "sm_80") {
  return {{"fill", type}, 48, Target::parse(architecture)};
}

class DiskCacheTest : public ::testing::Test {
 protected:
  std::filesystem::path only_entry() const {
    using Files = std::filesystem::directory_iterator;
    return *Files(*Files(folder.path()));
  }

  const test::TempDir folder;
  const DiskCache cache{folder.path()};
  const CompileJob job = job_for("Fill<f32>");
  const KernelImage image{"code\0with zeros\0"s, "NVRTC 12.6", "Used 15 registers, 64 bytes smem"};
};

TEST_F(DiskCacheTest, GivesBackWhatWasStored) {
  EXPECT_FALSE(cache.find(job));
  cache.store(job, image);
  const std::optional<KernelImage> found = cache.find(job);
  ASSERT_TRUE(found);
  EXPECT_EQ(found->code, image.code);
  EXPECT_EQ(found->compiler, "NVRTC 12.6");
  EXPECT_EQ(found->registers(), 15);
  EXPECT_EQ(found->static_shared_bytes(), 64);
}

TEST_F(DiskCacheTest, KeysOnSourceOptionsAndArchitecture) {
  cache.store(job, image);
  EXPECT_FALSE(cache.find(job_for("Fill<f16>")));
  EXPECT_FALSE(cache.find(job_for("Fill<f32>", "sm_86")));
  CompileJob other = job;
  other.options.emplace_back("-G");
  EXPECT_FALSE(cache.find(other));
  other = job;
  other.target.emulated = true;
  EXPECT_FALSE(cache.find(other));
}

TEST_F(DiskCacheTest, AnyDamageMakesAnEntryMissing) {
  cache.store(job, image);
  const std::string whole = read_file(only_entry(), 1000);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    for (const std::string& damaged : {flipped, whole.substr(0, i)}) {
      std::ofstream(only_entry(), std::ios::binary) << damaged;
      EXPECT_FALSE(cache.find(job)) << "byte " << i;
    }
  }
}

TEST_F(DiskCacheTest, AnotherVersionsKernelsDoNotCount) {
  std::filesystem::create_directories(folder.path() / "sm_80-0123456789abcdef");
  EXPECT_FALSE(cache.has_kernels_for(job.target));
  cache.store(job, image);
  EXPECT_TRUE(cache.has_kernels_for(job.target));
}

TEST_F(DiskCacheTest, AnUnwritableFolderCostsOnlyTime) {
  for (const DiskCache& broken : {DiskCache(folder.write("a file", "")), DiskCache(std::nullopt)}) {
    broken.store(job, image);
    EXPECT_FALSE(broken.find(job));
  }
}

}  // namespace
}  // namespace wick::cuda
