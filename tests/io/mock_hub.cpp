#include "io/mock_hub.h"

#include <fmt/core.h>

#include "core/files.h"
#include "io/digest.h"

namespace wick::test {
namespace {

Reply error(int status, const char* code) { return {status, {{"X-Error-Code", code}}, "error"}; }

/// Bytes without a short period, so that a piece in the wrong place shows.
std::string counting_text(std::size_t size) {
  std::string text;
  for (int i = 0; text.size() < size; ++i) text += fmt::format("{},", i);
  return text.substr(0, size);
}

}  // namespace

MockHubTest::MockHubTest()
    : files_{{kConfig, "{}"}, {kWeights, counting_text(100'000)}},
      hub_([this](const Request& request) {
        Reply reply = answer_as_hub(request);
        if (on_hub_) on_hub_(request, reply);
        return reply;
      }),
      storage_([this](const Request& request) {
        Reply reply = send_file(request, kWeights);
        reply.headers["ETag"] = "\"storage-etag\"";
        if (on_storage_) on_storage_(request, reply);
        return reply;
      }) {
  for (const char* name :
       {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
        "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_ETAG_TIMEOUT",
        "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DISABLE_SYMLINKS"}) {
    set(name, std::nullopt);
  }
  set("HF_HOME", home_.path().string());
  set("HF_ENDPOINT", hub_.url() + "/");
  set("no_proxy", "127.0.0.1");
  set_warning_handler([this, mutex = std::make_shared<std::mutex>()](std::string_view message) {
    const std::lock_guard lock(*mutex);
    warnings_.emplace_back(message);
  });
}

MockHubTest::~MockHubTest() {
  set_warning_handler({});
  while (!environment_.empty()) environment_.pop_back();
}

void MockHubTest::set(const std::string& name, const std::optional<std::string>& value) {
  environment_.emplace_back(name, value);
}

std::string MockHubTest::fetch(std::string_view file, const HubOptions& options) const {
  return read_file(ModelSource::open(kRepo, options)->require(file), 1 << 20);
}

std::string MockHubTest::etag(const std::string& file) const {
  const std::string& content = files_.at(file);
  const bool is_large = file == kWeights;
  Digest digest(is_large ? Digest::Kind::sha256 : Digest::Kind::sha1);
  if (!is_large) digest.add(fmt::format("blob {}", content.size()) + '\0');
  digest.add(content);
  return digest.finish();
}

Reply MockHubTest::answer_as_hub(const Request& request) const {
  const std::string api = fmt::format("/api/models/{}/revision/", kRepo);
  const std::string resolve = fmt::format("/{}/resolve/", kRepo);
  const bool is_api = request.path.starts_with(api);
  if (!is_api && !request.path.starts_with(resolve)) return error(401, "RepoNotFound");
  const std::string rest = request.path.substr((is_api ? api : resolve).size());
  const std::string revision = rest.substr(0, rest.find('/'));
  if (revision != "main" && revision != "refs%2Fpr%2F2" && revision != commit_) {
    return error(404, "RevisionNotFound");
  }
  if (is_api) {
    std::string list;
    for (const auto& [name, content] : files_) {
      if (lists_files_)
        list += fmt::format(R"({}{{"rfilename":"{}"}})", list.empty() ? "" : ",", name);
    }
    return {.body = fmt::format(R"({{"sha":"{}","siblings":[{}]}})", commit_, list)};
  }
  const std::string file = rest.substr(revision.size() + 1);
  if (!files_.contains(file)) return error(404, "EntryNotFound");
  Reply reply;
  if (file == kWeights) {
    reply = {302,
             {{"Location", storage_.url() + "/blob?signature=secret"},
              {"X-Linked-Etag", fmt::format("\"{}\"", etag(file))},
              {"X-Linked-Size", std::to_string(files_.at(file).size())}},
             "Found"};
  } else {
    reply = send_file(request, file);
    reply.headers["ETag"] = fmt::format("W/\"{}\"", etag(file));
  }
  reply.headers["X-Repo-Commit"] = commit_;
  return reply;
}

Reply MockHubTest::send_file(const Request& request, const std::string& file) const {
  const std::string& content = files_.at(file);
  if (!request.headers.contains("range")) return {.body = content};
  const std::size_t start = std::stoul(request.headers.at("range").substr(sizeof("bytes=") - 1));
  const std::string range =
      fmt::format("bytes {}-{}/{}", start, content.size() - 1, content.size());
  return {206, {{"Content-Range", range}}, content.substr(start)};
}

}  // namespace wick::test
