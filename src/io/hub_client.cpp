#include "io/hub_client.h"

#include <thread>
#include <utility>

#include "core/fail.h"
#include "core/interrupt.h"
#include "formats/json.h"
#include "io/hub_names.h"
#include "io/hub_settings.h"

namespace wick::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxRetries = 5;
constexpr std::int64_t kMaxBackoffSeconds = 8;
/// The hub counts requests in windows of five minutes.
constexpr std::int64_t kMaxWaitSeconds = 360;
constexpr std::size_t kMaxListingBytes = 64 << 20;
/// The hub may cut a longer list short.
constexpr std::size_t kMaxCompleteListing = 1000;

/// How long the server asks to be left alone. Its limits come as `"api";r=0;t=55, ...`, with the
/// requests that remain and the seconds until there are more, rounded down.
std::optional<std::int64_t> seconds_to_wait(const HttpResponse& response) {
  std::optional<std::int64_t> longest;
  for (const std::string_view limit : ascii::pieces(response.header("ratelimit"), ",")) {
    std::optional<std::int64_t> remaining;
    std::optional<std::int64_t> reset;
    for (const std::string_view field : ascii::pieces(limit, "; ")) {
      if (field.starts_with("r=")) remaining = ascii::count(field.substr(2));
      if (field.starts_with("t=")) reset = ascii::count(field.substr(2));
    }
    if (remaining == 0) longest = std::max(longest, reset);
  }
  if (response.status == 429 && longest) return std::min(*longest, kMaxWaitSeconds) + 1;
  return response.number("retry-after");
}

void sleep_interruptibly(std::chrono::milliseconds time) {
  for (constexpr std::chrono::milliseconds kStep{100}; time.count() > 0; time -= kStep) {
    poll_interrupt();
    std::this_thread::sleep_for(kStep);
  }
}

/// Paces the retries of one request.
class Backoff {
 public:
  /// Waits and returns true, if the request is worth another try.
  bool wait(const HttpResponse& response, std::string_view subject) {
    if (!response.transient || retries_ == kMaxRetries) return false;
    const std::int64_t seconds = seconds_to_wait(response).value_or(
        std::min(std::int64_t{1} << retries_, kMaxBackoffSeconds));
    if (seconds > kMaxWaitSeconds) return false;
    ++retries_;
    if (seconds > 0) {
      warn("{}: {}; trying again in {} s", subject,
           response.status == 0 ? "the connection failed" : "the hub is busy", seconds);
    }
    sleep_interruptibly(std::chrono::seconds(seconds));
    return true;
  }

 private:
  int retries_ = 0;
};

bool is_bare_404(const HttpResponse& response) {
  return response.status == 404 && response.header("x-error-code").empty();
}

std::optional<Revision> parse_revision(std::string_view text) try {
  const Json json = parse_json(text, "revision");
  Revision revision{json.at("sha").get<std::string>()};
  if (!is_commit(revision.commit)) return std::nullopt;
  const auto files = json.find("siblings");
  if (files != json.end() && !files->empty() && files->size() < kMaxCompleteListing) {
    revision.files.emplace();
    for (const Json& file : *files) revision.files->insert(file.at("rfilename").get<std::string>());
  }
  return revision;
} catch (const Error&) {
  return std::nullopt;
} catch (const Json::exception&) {
  return std::nullopt;
}

std::string_view etag_of(const HttpResponse& response) {
  std::string_view etag = response.header("x-linked-etag");
  if (etag.empty()) etag = response.header("etag");
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return ascii::trim(etag, "\"");
}

/// Whether an answer's body is the file from `offset` on, rather than, say, a proxy's login page.
bool continues_file(const HttpResponse& response, std::int64_t offset, std::int64_t size) {
  if (response.status == 200) return response.number("content-length").value_or(size) == size;
  const std::string_view range = response.header("content-range");
  return range.starts_with(fmt::format("bytes {}-", offset)) &&
         (range.ends_with(fmt::format("/{}", size)) || range.ends_with("/*"));
}

}  // namespace

Client::Client(std::string repo)
    : repo_(std::move(repo)),
      endpoint_(endpoint()),
      origin_(*origin_of(endpoint_)),
      token_(token()),
      metadata_timeout_(metadata_timeout()),
      download_timeout_(download_timeout()) {}

Revision Client::resolve(std::string_view revision, bool retry) {
  std::string body;
  const HttpRequest request{.url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, repo_,
                                               percent_encode(revision)),
                            .timeout = metadata_timeout_,
                            .on_body = [&](const HttpResponse&, std::string_view bytes) {
                              if (body.append(bytes).size() > kMaxListingBytes)
                                fail_unexpected("an endless file list");
                            }};
  HttpResponse response = follow(request);
  for (Backoff backoff; retry && backoff.wait(response, repo_);) {
    body.clear();
    response = follow(request);
  }
  if (is_bare_404(response)) {
    // Some mirrors serve only files, but each of those names its commit.
    const HttpResponse config = head(revision, "config.json");
    const std::string_view commit = config.header("x-repo-commit");
    if (is_commit(commit)) return {std::string(commit)};
  }
  if (!response.ok()) fail_with(response, revision, "");
  std::optional<Revision> resolved = parse_revision(body);
  if (!resolved || (is_commit(revision) && resolved->commit != revision)) {
    fail_unexpected(fmt::format("no valid commit for revision {}", quote(revision)));
  }
  return std::move(*resolved);
}

FileInfo Client::look_up(std::string_view commit, std::string_view file) {
  const HttpResponse response = head(commit, file);
  if (response.header("x-error-code") == "EntryNotFound") return {.surely_absent = true};
  if (is_bare_404(response)) return {};
  if (!response.ok() && response.redirect.empty()) fail_with(response, commit, file);

  const std::string_view etag = etag_of(response);
  const std::optional<std::int64_t> size = response.number(
      response.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  if (response.header("x-repo-commit") != commit) {
    fail_unexpected(fmt::format("{} without its commit, or from another one", file));
  }
  if (!is_etag(etag)) fail_unexpected(fmt::format("no valid etag for {}", file));
  if (!size) fail_unexpected(fmt::format("no valid size for {}", file));
  return {Blob{std::string(etag), *size}};
}

void Client::download(std::string_view commit, std::string_view file, std::int64_t size,
                      PartialFile& partial, const std::function<void()>& on_progress) {
  Backoff backoff;
  for (std::int64_t furthest = partial.size(); partial.size() < size;) {
    const HttpResponse response = get_rest(commit, file, size, partial, on_progress);
    if (partial.size() > furthest) {
      // A poor connection may break any number of times, as long as each gets further.
      furthest = partial.size();
      backoff = {};
    } else if (response.ok()) {
      fail_unexpected(fmt::format("only part of {}", file));
    } else if (!backoff.wait(response, file)) {
      fail_with(response, commit, file);
    }
  }
}

std::string Client::download_start(std::string_view commit, std::string_view file,
                                   const std::function<bool(std::string_view)>& is_enough) {
  // Hanging up works with every mirror, which a range does not.
  struct Enough : std::exception {};
  std::string start;
  HttpRequest request{.url = file_url(commit, file), .timeout = download_timeout_};
  request.on_body = [&](const HttpResponse& /*response*/, std::string_view more) {
    poll_interrupt();
    start += more;
    if (is_enough(start)) throw Enough();
  };
  for (Backoff backoff;; start.clear()) {
    try {
      const HttpResponse response = follow(request);
      if (response.ok()) return start;
      if (!backoff.wait(response, file)) fail_with(response, commit, file);
    } catch (const Enough&) {
      return start;
    }
  }
}

HttpResponse Client::get_rest(std::string_view commit, std::string_view file, std::int64_t size,
                              PartialFile& partial, const std::function<void()>& on_progress) {
  const auto discard = [&] {
    partial.clear();
    fail_unexpected(fmt::format("something other than the {} bytes of {}", size, file));
  };
  // Every try starts at the hub, because the storage URLs that it hands out expire.
  HttpRequest request{.url = file_url(commit, file), .timeout = download_timeout_};
  if (partial.size() > 0)
    request.headers.push_back(fmt::format("Range: bytes={}-", partial.size()));
  bool started = false;
  request.on_body = [&](const HttpResponse& response, std::string_view bytes) {
    if (!std::exchange(started, true)) {
      if (!continues_file(response, partial.size(), size)) {
        fail_unexpected(fmt::format("the wrong length or part of {}", file));
      }
      if (response.status == 200) partial.clear();
    }
    if (std::ssize(bytes) > size - partial.size()) discard();
    partial.append(bytes);
    on_progress();
  };
  HttpResponse response = follow(request);
  if (started && response.status == 200 && partial.size() < size) discard();
  return response;
}

HttpResponse Client::head(std::string_view revision, std::string_view file) {
  // The hub's redirect describes the file. The storage behind it has an etag of its own, and is
  // asked only for a size that the hub left out.
  const HttpRequest request{.url = file_url(revision, file), .timeout = metadata_timeout_};
  for (Backoff backoff;;) {
    decltype(HttpResponse::headers) from_hub;
    HttpResponse response = follow(request, [&](const HttpResponse& redirect) {
      for (const char* name : {"x-repo-commit", "x-linked-etag"}) {
        if (redirect.headers.contains(name)) from_hub.emplace(name, redirect.header(name));
      }
      return redirect.headers.contains("x-linked-size");
    });
    response.headers.merge(from_hub);
    if (!backoff.wait(response, file)) return response;
  }
}

HttpResponse Client::send_to_hub(const HttpRequest& request) {
  if (token_.empty() || token_is_rejected_) return http_.send(request);
  HttpRequest signed_in = request;
  signed_in.headers.push_back("Authorization: Bearer " + token_);
  HttpResponse response = http_.send(signed_in);
  if (response.status != 401) return response;
  // The hub turns a bad token away even where it needs none.
  HttpResponse anonymous = http_.send(request);
  if (anonymous.transient) return anonymous;
  if (anonymous.status == 0 || anonymous.status == 401 || anonymous.status == 403) return response;
  token_is_rejected_ = true;
  warn("{} rejected the access token, which may have expired; going on without it", origin_);
  return anonymous;
}

HttpResponse Client::follow(HttpRequest request,
                            const std::function<bool(const HttpResponse&)>& is_last) {
  request.headers.emplace_back("Accept-Encoding: identity");
  std::string origin = origin_;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpResponse response = origin == origin_ ? send_to_hub(request) : http_.send(request);
    if (response.status == 0) {
      response.failure = fmt::format("no answer from {}: {}", origin, response.failure);
    }
    if (response.redirect.empty() || (is_last && is_last(response))) return response;
    const std::optional<std::string> next = origin_of(response.redirect);
    if (!next || (origin.starts_with("https:") && !next->starts_with("https:"))) {
      fail_unexpected("a redirect to an unsafe address");
    }
    origin = *next;
    request.url = response.redirect;
  }
  fail_unexpected(fmt::format("more than {} redirects", kMaxRedirects));
}

std::string Client::file_url(std::string_view revision, std::string_view file) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, repo_, percent_encode(revision),
                     percent_encode(file, "/"));
}

void Client::fail_with(const HttpResponse& response, std::string_view revision,
                       std::string_view file) const {
  const int status = response.status;
  const std::string_view code = response.header("x-error-code");
  const std::string_view use_token = token_.empty() ? "set HF_TOKEN to an access token"
                                     : token_is_rejected_
                                         ? "replace your token, which the hub rejected"
                                         : "check that your token may read it and has not expired";
  if (code == "RevisionNotFound") {
    throw RevisionNotFound(
        fmt::format("{}: has no revision {}; name one of its branches, tags or commits", repo_,
                    quote(revision)));
  }
  if (code == "GatedRepo") {
    fail("{0}: this model is gated; ask for access at {1}/{0}, and {2}", repo_, origin_, use_token);
  }
  const bool refused = status == 401 || status == 403;
  if (file.empty() && (refused || status == 404)) {
    const bool may_be_revision = is_bare_404(response) && revision != "main";
    const bool has_owner = repo_.find('/') != std::string::npos;  // Ollama's names have none.
    fail(
        "{}: no such model{} at {}, and no such file or folder; {}, or if the "
        "model is private, {}",
        repo_, may_be_revision ? " with revision " + quote(revision) : "", origin_,
        has_owner ? "check the spelling" : "give its whole id, as in OWNER/NAME", use_token);
  }
  if (refused) {
    fail("{}: access to {} was refused (HTTP {}); if the model is gated or private, {}", repo_,
         file, status, use_token);
  }
  if (status == 429) {
    fail("{}: {} is limiting requests (HTTP 429); try again later{}", repo_, origin_,
         token_.empty() ? ", or set HF_TOKEN for a higher limit" : "");
  }
  const std::string what = file.empty() ? "not a file or folder, and cannot be looked up on the hub"
                                        : fmt::format("cannot download {}", file);
  if (status == 0) fail("{}: {}: {}", repo_, what, response.failure);
  const std::string_view detail = response.header("x-error-message");
  const bool show = !detail.empty() && (token_.empty() || detail.find(token_) == std::string::npos);
  fail("{}: {}: {} answered HTTP {}{}; try again later", repo_, what, origin_, status,
       show ? ", " + quote(detail) : "");
}

void Client::fail_unexpected(std::string_view what) const {
  fail("{}: {} sent {}; check HF_ENDPOINT and any proxy, and try again", repo_, origin_, what);
}

}  // namespace wick::hub
