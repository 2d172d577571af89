#include "core/environment.h"
#include "core/os/system.h"

#include <thread>

#include "support/files.h"

#ifdef __linux__
#include <sched.h>
#endif

namespace wick::test {
namespace {

constexpr const char* kName = "WICK_TEST_VARIABLE";

TEST(Environment, AnEmptyVariableIsUnset) {
  EXPECT_EQ(env(kName), std::nullopt);
  const ScopedEnv set(kName, "a b");
  EXPECT_EQ(env(kName), "a b");
  const ScopedEnv emptied(kName, "");
  EXPECT_EQ(env(kName), std::nullopt);
}

TEST(Environment, FlagsAreReadInAnyCase) {
  const auto flag = [](const char* value) {
    const ScopedEnv set(kName, value);
    return env_flag(kName);
  };
  for (const char* value : {"1", "on", "Yes", "TRUE"}) EXPECT_TRUE(flag(value)) << value;
  for (const char* value : {"", "0", "off", "2", "é"}) EXPECT_FALSE(flag(value)) << value;
}

TEST(Environment, TheCacheFolderFollowsXdgThenHome) {
  const ScopedEnv no_xdg("XDG_CACHE_HOME", std::nullopt);
  const char* const home_variable = os::kIsWindows ? "USERPROFILE" : "HOME";
  const ScopedEnv no_home(home_variable, std::nullopt);
  EXPECT_EQ(user_cache_folder(), std::nullopt);
  const ScopedEnv home(home_variable, "/home/me");
  EXPECT_EQ(user_cache_folder(), "/home/me/.cache");
  const ScopedEnv xdg("XDG_CACHE_HOME", "/fast");
  EXPECT_EQ(user_cache_folder(), "/fast");
}

TEST(Environment, ListsOfFoldersKeepAnyLetter) {
  const ScopedEnv set(kName, os::kIsWindows ? "C:/é;;模型" : "/é::模型");
  EXPECT_THAT(env_folders(kName),
              ::testing::ElementsAre(os::kIsWindows ? u8"C:/é" : u8"/é", u8"模型"));
}

#ifdef __linux__
TEST(Environment, UsableCoresFollowTheAffinityMask) {
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(os::usable_cores(), 1);
  }).join();
}
#endif

}  // namespace
}  // namespace wick::test
