#include "io/model_source.h"

#include "io/http.h"
#include "io/mock_hub.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using ::testing::IsEmpty;

using ModelName = MockHubTest;

TEST_F(ModelName, FolderSuppliesItsFiles) {
  const fs::path config = home_.write("model/config.json", "{}");
  const auto source = ModelSource::open(config.parent_path().string());
  EXPECT_EQ(source->named_file(), std::nullopt);
  EXPECT_EQ(source->find("config.json"), config);
  EXPECT_EQ(source->find("other.json"), std::nullopt);
  EXPECT_ERROR(source->require("other.json"), "model: has no other.json");
}

TEST_F(ModelName, LinkedFileTakesTheOthersFromBesideTheLink) {
  const fs::path config = home_.write("model/config.json", "{}");
  const fs::path weights = config.parent_path() / "weights";
  fs::create_symlink(home_.write("blobs/1", ""), weights);
  const auto source = ModelSource::open(weights.string());
  EXPECT_EQ(source->named_file(), weights);
  EXPECT_EQ(source->find("config.json"), config);
}

TEST_F(ModelName, BrokenLinksAreExplained) {
  fs::create_symlink("gone", home_.path() / "config.json");
  fs::create_symlink("loop", home_.path() / "loop");
  const auto source = ModelSource::open(home_.path().string());
  EXPECT_ERROR(source->find("config.json"), "this link's target is missing");
  EXPECT_ERROR(source->find("loop"), "cannot open");
}

TEST_F(ModelName, MistypedPathsNeverReachTheHub) {
  for (const char* name :
       {"", "./modle", "../modle", "/no/such", "~/modle", "a/b/c", "modle/", "my model", "a--b",
        "a/b..c", "a/b?x=1", "modle.safetensors", "m/config.json"}) {
    EXPECT_ERROR(ModelSource::open(name), "no such file or folder; name one") << name;
  }
  EXPECT_ERROR(ModelSource::open(std::string(5000, 'a')), "cannot open");
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
}

TEST_F(ModelName, RevisionsAndFilesCannotLeaveTheCache) {
  for (const char* name : {"", "..", "../x", "/x", "a/../../x", "a\\b", "a\nb"}) {
    EXPECT_ERROR(fetch(kConfig, {.revision = name}), "expected a branch, tag or commit") << name;
    EXPECT_ERROR(fetch(name), "is not a file inside the model") << name;
  }
  EXPECT_FALSE(fs::exists(cache()));
}

TEST(Url, OriginIsSchemeHostAndPort) {
  EXPECT_EQ(origin_of("HTTPS://Hub.example:443/a?b"), "https://hub.example");
  EXPECT_EQ(origin_of("https://hub.example:8443"), "https://hub.example:8443");
  EXPECT_EQ(origin_of("https://hub.example:pw@other.example/"), "https://other.example");
  for (const char* url : {"", "hub.example", "file:///x", "ftp://hub.example"}) {
    EXPECT_EQ(origin_of(url), std::nullopt) << url;
  }
}

}  // namespace
}  // namespace wick::test
