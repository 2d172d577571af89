#include <future>

#include "core/files.h"
#include "io/mock_hub.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using namespace ::testing;

using HubCache = MockHubTest;

TEST_F(HubCache, HasTheStandardLayout) {
  for (const char* file : {kConfig, kWeights}) {
    EXPECT_EQ(fetch(file), files_[file]);
    EXPECT_EQ(fs::read_symlink(entry(file)), "../../blobs/" + etag(file));
    EXPECT_TRUE(fs::exists(cache() / ".locks/models--acme--tiny" / (etag(file) + ".lock")));
  }
  EXPECT_EQ(read_file(folder() / "refs/main", 100), commit_);
  EXPECT_THAT(read_file(cache() / "CACHEDIR.TAG", 100), StartsWith("Signature: 8a477f59"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(HubCache, EncodesNamesAndKeepsSubfolders) {
  lists_files_ = false;
  files_["sub/%C3%A9%20%23%3F.txt"] = "text";
  files_["empty"] = "";
  EXPECT_EQ(fetch("sub/é #?.txt", {.revision = "refs/pr/2"}), "text");
  EXPECT_EQ(read_file(folder() / "refs/refs/pr/2", 100), commit_);
  EXPECT_EQ(fetch("empty"), "");
}

TEST_F(HubCache, CachedBranchCostsOneRequestAndCachedCommitNone) {
  const auto count_requests = [&](const std::string& revision) {
    const auto source = ModelSource::open(kRepo, {.revision = revision});
    EXPECT_EQ(source->find(kConfig), entry(kConfig));
    EXPECT_EQ(source->find(kWeights), entry(kWeights));
    EXPECT_EQ(source->find("absent.json"), std::nullopt);
    return hub_.take_requests().size() + storage_.take_requests().size();
  };
  EXPECT_EQ(count_requests("main"), 6);
  EXPECT_EQ(count_requests("main"), 1);
  EXPECT_EQ(count_requests(commit_), 0);
}

TEST_F(HubCache, CachedCommitStillFetchesWhatItLacks) {
  fetch(kConfig, {.revision = commit_});
  EXPECT_EQ(fetch(kWeights, {.revision = commit_}), files_[kWeights]);
  EXPECT_FALSE(fs::exists(folder() / "refs"));
}

TEST_F(HubCache, AllFilesComeFromOneCommit) {
  const auto source = ModelSource::open(kRepo);
  hub_.take_requests();
  source->require(kWeights);
  EXPECT_THAT(hub_.take_requests(), Each(Field(&Request::path, HasSubstr(commit_))));
}

TEST_F(HubCache, NewCommitReusesUnchangedBlobs) {
  fetch(kWeights);
  commit_ = std::string(40, 'b');
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  EXPECT_THAT(storage_.take_requests(), SizeIs(1));
  EXPECT_EQ(read_file(folder() / "refs/main", 100), commit_);
}

TEST_F(HubCache, RecordsOnlyFilesThatSurelyDoNotExist) {
  const auto is_recorded = [&](const char* file) {
    EXPECT_EQ(ModelSource::open(kRepo)->find(file), std::nullopt);
    return fs::exists(folder() / ".no_exist" / commit_ / file);
  };
  EXPECT_TRUE(is_recorded("unlisted"));
  lists_files_ = false;
  EXPECT_TRUE(is_recorded("entry-not-found"));
  on_hub_ = [](const Request&, Reply& reply) { reply.headers.erase("X-Error-Code"); };
  EXPECT_FALSE(is_recorded("bare-404"));
}

TEST_F(HubCache, RepairsDeletedAndTruncatedBlobs) {
  fetch(kWeights);
  const fs::path blob = fs::canonical(entry(kWeights));
  fs::remove(blob);
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  fs::resize_file(blob, 10);
  fs::remove(entry(kWeights));
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
}

TEST_F(HubCache, WorksWithoutSymlinks) {
  files_["twin.json"] = files_[kConfig];
  fetch(kConfig);
  set("HF_HUB_DISABLE_SYMLINKS", "yes");
  for (const char* file : {"twin.json", kWeights}) {
    EXPECT_EQ(fetch(file), files_[file]);
    EXPECT_FALSE(fs::is_symlink(entry(file)));
  }
  EXPECT_TRUE(fs::exists(entry(kConfig)));
  EXPECT_FALSE(fs::exists(folder() / "blobs" / etag(kWeights)));
}

TEST_F(HubCache, VariablesChooseTheFolderInOrder) {
  const auto expect_folder = [&](const char* name, const std::string& value, const char* expected) {
    set(name, value);
    EXPECT_THAT(ModelSource::open(kRepo)->require(kConfig).string(),
                StartsWith((home_.path() / expected / "models--").string()));
  };
  set("HF_HOME", std::nullopt);
  set("XDG_CACHE_HOME", std::nullopt);
  set("HOME", std::nullopt);
  EXPECT_ERROR(fetch(kConfig), "set HF_HOME");
  expect_folder("HOME", home_.path().string(), ".cache/huggingface/hub");
  expect_folder("XDG_CACHE_HOME", (home_.path() / "xdg").string(), "xdg/huggingface/hub");
  expect_folder("HF_HOME", "~/home", "home/hub");
  expect_folder("HUGGINGFACE_HUB_CACHE", "~/old", "old");
  expect_folder("HF_HUB_CACHE", "~/new", "new");
}

TEST_F(HubCache, OfflineModeMakesNoRequest) {
  fetch(kConfig);
  hub_.take_requests();
  for (const std::string name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    const ScopedEnv offline(name, "True");
    EXPECT_EQ(fetch(kConfig), "{}");
    EXPECT_ERROR(fetch(kWeights), "has no model.safetensors in the cache; unset " + name);
    EXPECT_ERROR(ModelSource::open("acme/other"), "unset " + name);
  }
  EXPECT_THAT(hub_.take_requests(), IsEmpty());
}

TEST_F(HubCache, StandsInForAFailingHubWithoutRetries) {
  fetch(kConfig);
  hub_.take_requests();
  for (const Reply& failure : {Reply{503}, Reply{401}, Reply{.body = "<html>Sign in"}}) {
    on_hub_ = [&](const Request&, Reply& reply) { reply = failure; };
    EXPECT_EQ(fetch(kConfig), "{}");
    EXPECT_THAT(hub_.take_requests(), SizeIs(1));
  }
  hub_.stop();
  EXPECT_EQ(fetch(kConfig), "{}");
  EXPECT_THAT(warnings_, AllOf(SizeIs(4), Each(HasSubstr("using a cached copy"))));
  EXPECT_ERROR(fetch(kWeights), "in the cache; try again when the hub can be reached");
}

TEST_F(HubCache, DoesNotHideADeletedRevision) {
  fetch(kConfig);
  on_hub_ = [](const Request&, Reply& reply) {
    reply = {404, {{"X-Error-Code", "RevisionNotFound"}}};
  };
  EXPECT_ERROR(fetch(kConfig), "has no revision \"main\"");
}

TEST_F(HubCache, SixteenReadersShareOneDownload) {
  std::vector<std::future<std::string>> readers(16);
  for (auto& reader : readers)
    reader = std::async(std::launch::async, [&] { return fetch(kWeights); });
  for (auto& reader : readers) EXPECT_EQ(reader.get(), files_.at(kWeights));
  EXPECT_THAT(storage_.take_requests(), SizeIs(1));
}

TEST_F(HubCache, DiskTroubleNamesTheRemedy) {
  fetch(kConfig);
  fs::create_symlink("/dev/full", partial(kWeights));
  EXPECT_ERROR(fetch(kWeights), "No space left on device; set HF_HUB_CACHE");
  fs::remove(partial(kWeights));
  EXPECT_FALSE(fs::exists(entry(kWeights)));

  on_hub_ = [](const Request&, Reply& reply) {
    reply.headers["X-Linked-Size"] = "9000000000000000000";
  };
  EXPECT_ERROR(fetch(kWeights), "needs 7.8 EiB more");

  const fs::path lock = cache() / ".locks/models--acme--tiny" / (etag(kWeights) + ".lock");
  fs::remove(lock);
  fs::create_directory(lock);
  EXPECT_ERROR(fetch(kWeights), "set HF_HUB_CACHE to a writable folder");
  set("HF_HUB_CACHE", home_.write("a file", "").string());
  EXPECT_ERROR(fetch(kWeights), "set HF_HUB_CACHE to a writable folder");
}

}  // namespace
}  // namespace wick::test
