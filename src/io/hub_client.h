#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "io/http.h"
#include "io/hub_cache.h"
#include "wick/error.h"

namespace wick::hub {

/// The one failure that a cached copy must not hide.
class RevisionNotFound : public Error {
 public:
  using Error::Error;
};

struct Revision {
  std::string commit;
  /// All its files, if the hub listed them.
  std::optional<std::set<std::string, std::less<>>> files;
};

struct FileInfo {
  /// Nothing if the file was not found.
  std::optional<Blob> blob;
  /// The hub said that it does not exist, whereas a mirror's bare 404 may only mean "not here".
  bool surely_absent = false;
};

/// The hub's protocol, for one repository. The commits and etags that it returns are safe in paths.
class Client {
 public:
  explicit Client(std::string repo);

  /// A caller with a cached copy to fall back on does better not to `retry`.
  Revision resolve(std::string_view revision, bool retry);
  FileInfo look_up(std::string_view commit, std::string_view file);
  /// Adds to `partial` until it has `size` bytes, and calls `on_progress` as it grows.
  void download(std::string_view commit, std::string_view file, std::int64_t size,
                PartialFile& partial, const std::function<void()>& on_progress);
  /// A file's bytes, until they are enough or it ends.
  std::string download_start(std::string_view commit, std::string_view file,
                             const std::function<bool(std::string_view)>& is_enough);

 private:
  /// Follows redirects, up to an answer that `is_last` accepts. The token stays with the hub.
  HttpResponse follow(HttpRequest request,
                      const std::function<bool(const HttpResponse&)>& is_last = {});
  /// With the token, unless the hub does better without.
  HttpResponse send_to_hub(const HttpRequest& request);
  HttpResponse head(std::string_view revision, std::string_view file);
  HttpResponse get_rest(std::string_view commit, std::string_view file, std::int64_t size,
                        PartialFile& partial, const std::function<void()>& on_progress);
  std::string file_url(std::string_view revision, std::string_view file) const;

  /// `file` is empty for a request about the whole revision.
  [[noreturn]] void fail_with(const HttpResponse& response, std::string_view revision,
                              std::string_view file) const;
  [[noreturn]] void fail_unexpected(std::string_view what) const;

  std::string repo_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
  bool token_is_rejected_ = false;
  std::chrono::seconds metadata_timeout_;
  std::chrono::seconds download_timeout_;
  HttpClient http_;
};

}  // namespace wick::hub
