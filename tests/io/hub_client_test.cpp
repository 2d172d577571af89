#include "core/files.h"
#include "io/http.h"
#include "io/mock_hub.h"

namespace wick::test {
namespace {

namespace fs = std::filesystem;
using namespace ::testing;

using HubClient = MockHubTest;

auto has_header(const char* name, const char* value) {
  return Field(&Request::headers, Contains(Pair(name, value)));
}

auto lacks_token() { return Field(&Request::headers, Not(Contains(Key("authorization")))); }

bool is_api(const Request& request) { return request.path.starts_with("/api/"); }

TEST_F(HubClient, TokenGoesToTheHubAlone) {
  home_.write("token", "hf_file\r\n");
  fetch(kWeights);
  EXPECT_THAT(hub_.take_requests(), Each(AllOf(has_header("authorization", "Bearer hf_file"),
                                               has_header("accept-encoding", "identity"))));
  EXPECT_THAT(storage_.take_requests(), ElementsAre(lacks_token()));
}

TEST_F(HubClient, VariablesChooseTheTokenInOrder) {
  const auto request_with = [&](const char* name, const std::string& value) {
    set(name, value);
    ModelSource::open(kRepo);
    return hub_.take_requests().at(0);
  };
  home_.write("token", "hf_home");
  EXPECT_THAT(request_with("HF_TOKEN_PATH", home_.write("other", "hf_path").string()),
              has_header("authorization", "Bearer hf_path"));
  EXPECT_THAT(request_with("HUGGING_FACE_HUB_TOKEN", "hf_old"),
              has_header("authorization", "Bearer hf_old"));
  EXPECT_THAT(request_with("HF_TOKEN", "hf_env"), has_header("authorization", "Bearer hf_env"));
  EXPECT_THAT(request_with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), lacks_token());
}

TEST_F(HubClient, TokenStaysOutOfMessagesAndOtherHeaders) {
  const auto fails_discreetly = [](const char* text) {
    return ThrowsMessage<Error>(AllOf(HasSubstr(text), Not(HasSubstr("secret"))));
  };
  set("HF_TOKEN", "hf_secret\r\nX-Injected: 1");
  EXPECT_THAT([&] { fetch(kConfig); }, fails_discreetly("HF_TOKEN: the token holds"));
  EXPECT_THAT(hub_.take_requests(), IsEmpty());

  set("HF_TOKEN", "hf_secret");
  on_storage_ = [](const Request&, Reply& reply) {
    reply = {400, {{"X-Error-Message", "bad hf_secret"}}};
  };
  EXPECT_THAT([&] { fetch(kWeights); }, fails_discreetly("HTTP 400"));
}

TEST_F(HubClient, GoesOnWithoutARejectedToken) {
  set("HF_TOKEN", "hf_expired");
  bool is_gated = false;
  on_hub_ = [&](const Request& request, Reply& reply) {
    if (is_gated && !is_api(request)) reply = {401, {{"X-Error-Code", "GatedRepo"}}};
    if (request.headers.contains("authorization")) reply = {401};
  };
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("rejected the access token")));
  EXPECT_THAT(hub_.take_requests(), Contains(Not(lacks_token())).Times(1));

  EXPECT_ERROR(ModelSource::open("acme/private"), "your token may read it and has not expired");
  is_gated = true;
  EXPECT_ERROR(fetch(kConfig), "replace your token, which the hub rejected");
}

TEST_F(HubClient, FollowsARenamedRepositoryWithTheToken) {
  set("HF_TOKEN", "hf_a");
  on_hub_ = [](const Request& request, Reply& reply) {
    std::string path = request.path;
    const std::size_t old = path.find("/old/");
    if (old != std::string::npos)
      reply = {307, {{"Location", path.replace(old, 5, "/tiny/")}}, "Moved"};
  };
  const auto source = ModelSource::open("acme/old");
  EXPECT_EQ(fs::file_size(source->require(kConfig)), 2);
  EXPECT_EQ(fs::file_size(source->require(kWeights)), 100'000);
  EXPECT_THAT(hub_.take_requests(), Each(has_header("authorization", "Bearer hf_a")));
}

TEST_F(HubClient, FollowsAMirrorToAnotherHubWithoutTheToken) {
  const TestServer mirror([&](const Request& request) {
    return Reply{302, {{"Location", hub_.url() + request.path}}};
  });
  set("HF_ENDPOINT", mirror.url());
  set("HF_TOKEN", "hf_a");
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  EXPECT_THAT(hub_.take_requests(), Each(lacks_token()));
}

TEST_F(HubClient, TakesOnlyAMissingSizeFromStorage) {
  on_hub_ = [](const Request&, Reply& reply) { reply.headers.erase("X-Linked-Size"); };
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  EXPECT_EQ(fs::read_symlink(entry(kWeights)).filename(), etag(kWeights));
}

TEST_F(HubClient, WorksWithAMirrorThatServesOnlyFiles) {
  on_hub_ = [](const Request& request, Reply& reply) {
    if (is_api(request) || reply.status >= 400) reply = {404};
  };
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  EXPECT_ERROR(fetch("absent"), "acme/tiny: has no absent");
  EXPECT_ERROR(fetch(kConfig, {.revision = "v9"}), "no such model with revision \"v9\"");
}

TEST_F(HubClient, WrongNamesFailAfterOneRequest) {
  EXPECT_ERROR(ModelSource::open("acme/tiyn"),
               "check the spelling, or if the model is private, set HF_TOKEN");
  EXPECT_ERROR(fetch(kConfig, {.revision = "v9"}), "has no revision \"v9\"");
  on_hub_ = [](const Request&, Reply& reply) { reply = {403}; };
  EXPECT_ERROR(ModelSource::open("models/typo"), "and no such file or folder");
  EXPECT_ERROR(ModelSource::open("llama3.2:1b"), "give its whole id, as in OWNER/NAME");
  EXPECT_THAT(hub_.take_requests(), SizeIs(4));
  EXPECT_FALSE(fs::exists(cache()));
}

TEST_F(HubClient, GatedModelSaysHowToGetAccess) {
  on_hub_ = [](const Request& request, Reply& reply) {
    if (!is_api(request)) reply = {401, {{"X-Error-Code", "GatedRepo"}}};
  };
  EXPECT_ERROR(fetch(kConfig), "ask for access at " + hub_.url() + "/acme/tiny, and set HF_TOKEN");
  set("HF_TOKEN", "hf_a");
  EXPECT_ERROR(fetch(kConfig), "check that your token may read it");
}

TEST_F(HubClient, UnreachableHubFailsWithoutRetries) {
  hub_.stop();
  EXPECT_ERROR(fetch(kConfig), "check the network");
  EXPECT_THAT(warnings_, IsEmpty());
  set("HF_ENDPOINT", "not a URL");
  EXPECT_ERROR(fetch(kConfig), "HF_ENDPOINT: expected a URL");
}

TEST_F(HubClient, RefusesMetadataThatIsUnsafeOrWrong) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"X-Linked-Etag", "\"../../../escape\"", "no valid etag"},
      {"X-Linked-Etag", std::string(300, 'a'), "no valid etag"},
      {"X-Linked-Etag", "", "no valid etag"},
      {"X-Linked-Size", "-1", "no valid size"},
      {"X-Linked-Size", "99999999999999999999", "no valid size"},
      {"X-Repo-Commit", std::string(40, 'b'), "from another one"},
      {"Location", "file://" + percent_encode(home_.write("local", "").string(), "/"),
       "unsafe address"},
      {"Location", "/acme/tiny/resolve/main/model.safetensors", "more than 10 redirects"}};
  for (const auto& test : cases) {
    on_hub_ = [&](const Request& request, Reply& reply) {
      if (!is_api(request)) reply.headers[test[0]] = test[1];
    };
    EXPECT_ERROR(fetch(kWeights), test[2]) << test[1];
  }
  for (const char* body : {R"({"sha":"../../escape"})", R"({"sha":1})", "[]", "<html>"}) {
    on_hub_ = [&](const Request&, Reply& reply) { reply.body = body; };
    EXPECT_ERROR(fetch(kWeights), "no valid commit") << body;
  }
}

TEST_F(HubClient, RetriesTransientFailuresFiveTimes) {
  const std::vector<int> statuses = {408, 429, 500, 502, 503};
  std::size_t count = 0;
  on_hub_ = [&](const Request&, Reply& reply) {
    const std::size_t attempt = count++ % 6;
    if (attempt < 5) reply = {statuses[attempt], {{"Retry-After", "0"}}, "busy"};
  };
  EXPECT_EQ(fetch(kConfig), "{}");
  EXPECT_THAT(hub_.take_requests(), SizeIs(18));

  on_storage_ = [](const Request&, Reply& reply) { reply = {504, {{"Retry-After", "0"}}}; };
  on_hub_ = nullptr;
  EXPECT_ERROR(fetch(kWeights), "HTTP 504");
  EXPECT_THAT(storage_.take_requests(), SizeIs(6));
}

TEST_F(HubClient, DoesNotWaitOutALongRateLimit) {
  on_hub_ = [](const Request&, Reply& reply) { reply = {429, {{"Retry-After", "3600"}}}; };
  EXPECT_ERROR(fetch(kConfig), "is limiting requests");
}

TEST_F(HubClient, WaitsForTheLimitThatHasRunOut) {
  struct Announced {
    std::string message;
  };
  on_hub_ = [](const Request&, Reply& reply) {
    reply = {429, {{"RateLimit", R"("pages";r=9;t=280, "api"; r=0; t=254)"}}};
  };
  set_warning_handler([](std::string_view message) { throw Announced{std::string(message)}; });
  EXPECT_THAT([&] { fetch(kConfig); },
              Throws<Announced>(Field(&Announced::message, HasSubstr("trying again in 255 s"))));
}

TEST_F(HubClient, ChecksEachFileAgainstItsHash) {
  const auto damage = [](const Request& request, Reply& reply) {
    if (!is_api(request) && reply.status == 200) reply.body.back() ^= 1;
  };
  on_hub_ = on_storage_ = damage;
  for (const char* file : {kConfig, kWeights}) EXPECT_ERROR(fetch(file), "arrived damaged twice");
  EXPECT_TRUE(fs::is_empty(folder() / "blobs"));
}

TEST_F(HubClient, KnowsTheHashesOfTheHubAndOfMirrors) {
  // From sha256sum, git hash-object, sha1sum and md5sum.
  files_[kConfig] = "abc";
  for (const char* hash :
       {"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        "f2ba8f84ab5c1bce84a7b441cb1959cfc7093b7f", "A9993E364706816ABA3E25717850C26C9CD0D89D",
        "900150983cd24fb0d6963f7d28e17f72"}) {
    fs::remove_all(cache());
    on_hub_ = [&](const Request&, Reply& reply) { reply.headers["ETag"] = hash; };
    EXPECT_EQ(fetch(kConfig), "abc");
  }
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(HubClient, RetriesAfterASilence) {
  set("HF_HUB_ETAG_TIMEOUT", "0.2");
  on_hub_ = [first = true](const Request&, Reply& reply) mutable {
    reply.silent = std::exchange(first, false);
  };
  EXPECT_EQ(fetch(kConfig), "{}");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("trying again in 1 s")));
}

TEST_F(HubClient, SurvivesAbsurdTimeouts) {
  for (const char* value : {"1500000000", "1e300", "inf", "0", "-5", "nan", "soon", "1e999"}) {
    set("HF_HUB_DOWNLOAD_TIMEOUT", value);
    fs::remove_all(cache());
    EXPECT_EQ(fetch(kConfig), "{}") << value;
  }
  EXPECT_THAT(warnings_, AllOf(SizeIs(5), Each(HasSubstr("a positive number of seconds"))));
}

TEST_F(HubClient, ResumesAsOftenAsTheConnectionBreaks) {
  on_storage_ = [](const Request&, Reply& reply) { reply.cut_after = 10'000; };
  std::vector<std::int64_t> progress;
  const auto on_progress = [&](std::string_view file, std::int64_t done, std::int64_t total) {
    EXPECT_EQ(file, kWeights);
    EXPECT_EQ(total, 100'000);
    progress.push_back(done);
  };
  EXPECT_EQ(fetch(kWeights, {.on_progress = on_progress}), files_[kWeights]);
  EXPECT_THAT(storage_.take_requests(), SizeIs(10));
  EXPECT_TRUE(std::ranges::is_sorted(progress));
  EXPECT_THAT(progress, IsSupersetOf({0, 50'000, 100'000}));
}

class InterruptedDownload : public MockHubTest {
 protected:
  void SetUp() override {
    struct Stop {};
    const auto stop = [](std::string_view, std::int64_t done, std::int64_t) {
      if (done == 30'000) throw Stop();
    };
    on_storage_ = [](const Request&, Reply& reply) { reply.cut_after = 30'000; };
    EXPECT_THROW(fetch(kWeights, {.on_progress = stop}), Stop);
    on_storage_ = nullptr;
    storage_.take_requests();
  }
};

TEST_F(InterruptedDownload, LooksUnfinishedAndResumesInTheNextRun) {
  EXPECT_TRUE(fs::is_empty(entry(kWeights).parent_path()));
  EXPECT_FALSE(fs::exists(folder() / "blobs" / etag(kWeights)));
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
  EXPECT_THAT(storage_.take_requests(), ElementsAre(has_header("range", "bytes=30000-")));
  EXPECT_FALSE(fs::exists(partial(kWeights)));
}

TEST_F(InterruptedDownload, RestartsIfTheServerIgnoresTheRange) {
  on_storage_ = [&](const Request&, Reply& reply) { reply = {.body = files_[kWeights]}; };
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
}

TEST_F(InterruptedDownload, RestartsIfItIsLongerThanTheFile) {
  fs::resize_file(partial(kWeights), 100'001);
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
}

TEST_F(InterruptedDownload, RestartsIfItsPartIsDamaged) {
  for (const std::size_t size : {30'000, 100'000}) {
    write_file(partial(kWeights), "?" + files_[kWeights].substr(1, size - 1));
    EXPECT_EQ(fetch(kWeights), files_[kWeights]);
    fs::remove(fs::canonical(entry(kWeights)));
  }
  EXPECT_THAT(warnings_, AllOf(SizeIs(2), Each(HasSubstr("downloading it again"))));
}

TEST_F(InterruptedDownload, NeverKeepsAWrongBody) {
  const std::vector<Reply> wrong = {{.body = "<html>Sign in"},
                                    {206, {{"Content-Range", "bytes 0-3/100000"}}, "junk"},
                                    {200, {{"Content-Length", ""}}, std::string(100'001, 'x')},
                                    {200, {{"Content-Length", ""}}, "<html>Sign in"},
                                    {}};
  for (const Reply& answer : wrong) {
    on_storage_ = [&](const Request&, Reply& reply) { reply = answer; };
    EXPECT_ERROR(fetch(kWeights), "check HF_ENDPOINT and any proxy");
  }
  on_storage_ = nullptr;
  EXPECT_EQ(fetch(kWeights), files_[kWeights]);
}

}  // namespace
}  // namespace wick::test
