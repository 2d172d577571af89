#include "io/model_source.h"

#include "core/files.h"
#include "formats/gguf.h"
#include "io/http.h"
#include "io/mock_hub.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using namespace ::testing;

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
  for (const char* name : {"", "./modle", "../modle", "/no/such", "~/modle", "a/b/c", "modle/",
                           "my model", "a--b", "a/b..c", "a/b?x=1", "modle.safetensors",
                           "m/config.json", "m/model.gguf", "./modle:Q8_0"}) {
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

class GgufChoice : public MockHubTest {
 protected:
  /// Makes these the repository's files. Each holds its own name.
  void publish(const std::vector<std::string>& names) {
    files_.clear();
    for (const std::string& name : names) files_[name] = name;
  }

  static std::string chosen(const std::string& tag) {
    return read_file(ModelSource::open(tag.empty() ? kRepo : kRepo + (":" + tag))->fetch_gguf(),
                     100);
  }

  std::vector<std::string> downloads() {
    std::vector<std::string> names;
    for (const Request& request : hub_.take_requests()) {
      if (request.method == "GET" && !request.path.starts_with("/api/")) {
        names.push_back(request.path.substr(request.path.rfind('/') + 1));
      }
    }
    return names;
  }
};

TEST_F(GgufChoice, TagIsAWholeWordInAnyCase) {
  publish({"m-BF16.gguf", "m-F16.gguf", "mmproj-F16.gguf", "m.q4_k.gguf", "m-Q4_K_M.gguf",
           "m-Q4_0_4_4.gguf", "Q4_0/m.gguf", "m_Q8_0.gguf"});
  EXPECT_EQ(chosen("f16"), "m-F16.gguf");
  EXPECT_THAT(downloads(), ElementsAre("m-F16.gguf"));
  EXPECT_EQ(chosen("Q4_K"), "m.q4_k.gguf");
  EXPECT_EQ(chosen("Q4_K_M"), "m-Q4_K_M.gguf");
  EXPECT_EQ(chosen("Q4_0"), "Q4_0/m.gguf");
  EXPECT_EQ(chosen("Q8_0"), "m_Q8_0.gguf");
}

TEST_F(GgufChoice, UnclearTagListsTheChoices) {
  publish({"a-Q8_0.gguf", "a-Q8_0-chat.gguf", "a-F16.gguf"});
  EXPECT_ERROR(chosen("Q8_0"), R"(the tag "Q8_0" fits several files; write acme/tiny:TAG)");
  EXPECT_ERROR(chosen("Q2_K"), R"(has no GGUF file with the tag "Q2_K")");
  EXPECT_ERROR(chosen("Q2_K"), ": a-F16, a-Q8_0-chat, a-Q8_0");
  EXPECT_ERROR(chosen(""), "has several GGUF models");
  EXPECT_THAT(downloads(), IsEmpty());
  EXPECT_EQ(chosen("a-Q8_0"), "a-Q8_0.gguf");
  EXPECT_EQ(chosen("a-Q8_0-chat.gguf"), "a-Q8_0-chat.gguf");
  publish({kConfig, kWeights});
  EXPECT_ERROR(chosen("Q8_0"), "leave the tag out");
}

TEST_F(GgufChoice, WithoutATagSafetensorsComeFirst) {
  publish({kWeights, "m-Q8_0.gguf"});
  EXPECT_EQ(ModelSource::open(kRepo)->gguf_metadata(), nullptr);
  publish({kConfig, "m-Q8_0.gguf", "mmproj-m.gguf"});
  EXPECT_EQ(chosen(""), "m-Q8_0.gguf");
  publish({"m-Q8_0.gguf", "m-Q4_K_M.gguf"});
  EXPECT_EQ(chosen(""), "m-Q4_K_M.gguf");
}

TEST_F(GgufChoice, FilesThatAccompanyAModelArePassedOver) {
  for (const char* extra : {"imatrix.gguf", "m-f16.imatrix.gguf", "imatrix_unsloth.gguf",
                            "mtp-m-Q8_0.gguf", "MTP/m-Q8_0.gguf", "m-draft-Q8_0.gguf",
                            "eagle3-m-Q4_K_M.gguf", "dflash-m-Q8_0.gguf", "mmproj-m-Q8_0.gguf"}) {
    publish({"m-Q8_0.gguf", extra});
    EXPECT_EQ(chosen(""), "m-Q8_0.gguf") << extra;
    EXPECT_EQ(chosen("Q8_0"), "m-Q8_0.gguf") << extra;
    EXPECT_EQ(chosen(extra), extra);
  }
  publish({"m-Q8_0.gguf", "mtp-m-Q4_0.gguf"});
  EXPECT_ERROR(chosen("Q4_0"), "has no GGUF file with the tag");
}

TEST_F(GgufChoice, ModelsMayHaveSuchWordsInTheirOwnNames) {
  publish({"m-MTP-Q4_K_M.gguf", "mtp-m-MTP-Q4_K_M.gguf"});
  EXPECT_EQ(chosen(""), "m-MTP-Q4_K_M.gguf");
  publish({"n-Q4_K_M-imatrix.gguf", "n-Q8_0.gguf", "n-Q8_0-imatrix.gguf", "imatrix.gguf"});
  EXPECT_EQ(chosen(""), "n-Q4_K_M-imatrix.gguf");
  EXPECT_EQ(chosen("Q8_0"), "n-Q8_0.gguf");
}

TEST_F(GgufChoice, PipelinesIgnoreAStrayFile) {
  publish({"model_index.json", "unet-Q4_0.gguf", "unet-Q8_0.gguf"});
  EXPECT_FALSE(ModelSource::open(kRepo)->is_gguf());
}

TEST_F(GgufChoice, UrlsNameARepositoryAFolderOrAFile) {
  publish({"m-Q4_K_M.gguf", "m-F16.gguf", "large/m-F16.gguf"});
  const std::string site = "https://huggingface.co/acme/tiny";
  const std::map<std::string, std::vector<std::string>> urls = {
      {"m-Q4_K_M.gguf",
       {site, site + "/", site + "/tree/main", site + "/discussions/3",
        site + "/blob/main/README.md", site + "?library=x#use", site + "/tree/refs%2Fpr%2F2",
        "hf.co/acme/tiny", "hf://acme/tiny", "hf://models/acme/tiny", hub_.url() + "/acme/tiny"}},
      {"m-F16.gguf",
       {site + "/blob/main/m-F16.gguf", site + "/resolve/main/m%2DF16.gguf?download=true",
        "hf.co/acme/tiny:m-F16.gguf", "hf://acme/tiny@refs/pr/2/m-F16.gguf"}},
      {"large/m-F16.gguf",
       {site + "/tree/main/large", site + "/blob/refs/pr/2/large/m-F16.gguf",
        "hf://acme/tiny@" + commit_ + "/large/m-F16.gguf"}}};
  for (const auto& [file, spellings] : urls) {
    for (const std::string& url : spellings) {
      EXPECT_EQ(read_file(ModelSource::open(url)->fetch_gguf(), 100), file) << url;
    }
  }
  EXPECT_ERROR(ModelSource::open(site + "/tree/v9"), "has no revision \"v9\"");
  EXPECT_ERROR(ModelSource::open(site + "/tree/v9", {.revision = "v8"}), "give only one");
  EXPECT_ERROR(ModelSource::open(site + "/blob/main/x.gguf")->fetch_gguf(), "has no \"x.gguf\"");
}

TEST_F(GgufChoice, UrlOfOtherWeightsLeadsToThem) {
  publish({kConfig, kWeights, "ema.safetensors", "m-Q8_0.gguf"});
  const std::string files = "https://huggingface.co/acme/tiny/blob/main/";
  EXPECT_EQ(ModelSource::open(files + kWeights)->named_file(), std::nullopt);
  EXPECT_EQ(ModelSource::open(files + "ema.safetensors")->named_file(), entry("ema.safetensors"));
}

TEST_F(ModelName, OtherUrlsAreRefusedWithoutARequest) {
  EXPECT_ERROR(ModelSource::open(storage_.url() + "/acme/tiny"), "not on the Hugging Face hub");
  for (const char* url : {"hf://", "hf://datasets/acme/tiny", "hf.co/spaces/acme/tiny",
                          "hf.co/acme/tiny/tree/main/%2E%2E/x"}) {
    EXPECT_ERROR(ModelSource::open(url), "not a model on the hub") << url;
  }
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
  EXPECT_THAT(storage_.take_requests(), IsEmpty());
}

TEST_F(GgufChoice, PartsAreFetchedWhenNeeded) {
  const std::vector<gguf::Entry> entries = {{"a", DType::f32, {1}}, {"b", DType::f32, {1}}};
  const auto produce = [](const gguf::Entry&) { return Tensor::from<float>({1}, {1}); };
  publish({"m-F16.gguf"});
  for (const fs::path& part :
       gguf::save(home_.path() / "m-Q8_0.gguf", gguf::Metadata(), entries, produce, 1)) {
    files_["large/" + part.filename().string()] = read_file(part, 1000);
  }
  const auto source = ModelSource::open("acme/tiny:Q8_0");
  EXPECT_EQ(source->gguf_metadata()->integer("split.count"), 2);
  EXPECT_THAT(downloads(), ElementsAre("m-Q8_0-00001-of-00002.gguf"));
  EXPECT_TRUE(source->gguf_needs_download());
  EXPECT_THAT(gguf::load_tensors(source->fetch_gguf()), ElementsAre(Key("a"), Key("b")));
  EXPECT_THAT(downloads(), SizeIs(2));
  EXPECT_FALSE(source->gguf_needs_download());

  commit_ = std::string(40, 'b');
  files_.erase("large/m-Q8_0-00002-of-00002.gguf");
  EXPECT_ERROR(chosen("Q8_0"), "has no part 2 of 2");
}

TEST_F(GgufChoice, WholeFileIsPreferredToItsParts) {
  publish({"m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf", "m-Q8_0.gguf"});
  EXPECT_EQ(chosen("Q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(chosen(""), "m-Q8_0.gguf");
}

TEST_F(GgufChoice, CacheServesATagOffline) {
  publish({"large/m-Q8_0.gguf", "m-F16.gguf"});
  chosen("Q8_0");
  hub_.take_requests();
  set("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(chosen("Q8_0"), "large/m-Q8_0.gguf");
  EXPECT_ERROR(chosen("F16"), "in the cache; unset HF_HUB_OFFLINE");
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
}

TEST_F(GgufChoice, CachedCommitCanFetchAnotherTag) {
  publish({"m-Q8_0.gguf", "m-F16.gguf"});
  chosen("Q8_0");
  EXPECT_EQ(ModelSource::open("acme/tiny:F16", {.revision = commit_})->fetch_gguf().filename(),
            "m-F16.gguf");
}

TEST_F(GgufChoice, WholeNameNeedsNoList) {
  publish({"m-Q8_0.gguf"});
  lists_files_ = false;
  EXPECT_EQ(chosen("m-Q8_0.gguf"), "m-Q8_0.gguf");
}

TEST_F(GgufChoice, FoldersTakeTagsAndFilesNeedNoExtension) {
  const fs::path file = home_.write("models/m-Q8_0.gguf", "");
  const fs::path blob = home_.write("models/sha256:0123", "GGUF");
  home_.write("models/m-F16.gguf", "");
  EXPECT_EQ(ModelSource::open(file.parent_path().string() + ":q8_0")->fetch_gguf(), file);
  EXPECT_EQ(ModelSource::open(file.string())->fetch_gguf(), file);
  EXPECT_EQ(ModelSource::open(blob.string())->fetch_gguf(), blob);
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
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
