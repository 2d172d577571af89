#include "io/hub_settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/environment.h"
#include "core/fail.h"
#include "core/files.h"
#include "io/ascii.h"
#include "io/http.h"

namespace wick::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kDefaultTimeout{10};
constexpr double kMaxTimeoutSeconds = 3600;
constexpr std::int64_t kMaxTokenFileBytes = 64 << 10;

/// Container and service files set variables with no shell to expand a "~".
std::optional<fs::path> env_path(const char* name) {
  const std::optional<std::string> value = env(name);
  const std::optional<fs::path> user_home = home_folder();
  if (value && user_home && (*value == "~" || value->starts_with("~/"))) {
    return user_home->string() + value->substr(1);
  }
  return value;
}

std::optional<fs::path> in_home(const char* name) {
  if (const auto home = env_path("HF_HOME")) return *home / name;
  if (const auto cache = user_cache_folder()) return *cache / "huggingface" / name;
  return std::nullopt;
}

std::string checked_token(std::string_view text, std::string_view source) {
  text = ascii::trim(text);
  if (!std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("{}: the token holds a space, a line break or a non-ASCII character; copy it again",
         source);
  }
  return std::string(text);
}

std::chrono::seconds timeout(const char* name) {
  const std::optional<std::string> text = env(name);
  if (!text) return kDefaultTimeout;
  double seconds = 0;
  const char* end = text->data() + text->size();
  if (std::from_chars(text->data(), end, seconds).ptr != end || !(seconds > 0)) {
    warn("{}: expected a positive number of seconds, but got {}; using {}", name, quote(*text),
         kDefaultTimeout.count());
    return kDefaultTimeout;
  }
  return std::chrono::seconds(std::lround(std::ceil(std::min(seconds, kMaxTimeoutSeconds))));
}

}  // namespace

std::string endpoint() {
  std::string url = env("HF_ENDPOINT").value_or("https://huggingface.co");
  url.erase(url.find_last_not_of('/') + 1);
  // The value is not shown, as it may hold a password.
  if (!origin_of(url)) fail("HF_ENDPOINT: expected a URL such as https://huggingface.co");
  return url;
}

fs::path cache_folder() {
  if (auto folder = env_path("HF_HUB_CACHE")) return *folder;
  if (auto folder = env_path("HUGGINGFACE_HUB_CACHE")) return *folder;
  if (auto folder = in_home("hub")) return *folder;
  fail("download: there is no home folder to keep models in; set HF_HOME to a folder");
}

bool use_symlinks() { return !env_flag("HF_HUB_DISABLE_SYMLINKS"); }

std::optional<std::string> offline_variable() {
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (env_flag(name)) return name;
  }
  return std::nullopt;
}

std::string token() {
  if (env_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const auto text = env(name)) return checked_token(*text, name);
  }
  std::optional<fs::path> file = env_path("HF_TOKEN_PATH");
  if (!file) file = in_home("token");
  if (std::error_code ignored; !file || !fs::exists(*file, ignored)) return {};
  std::string text;
  try {
    text = read_file(*file, kMaxTokenFileBytes);
  } catch (const Error& error) {
    // In a shared HF_HOME, the token is often another user's.
    warn("going on without a token: {}", error.what());
  }
  return checked_token(text, to_string(*file));
}

std::chrono::seconds metadata_timeout() { return timeout("HF_HUB_ETAG_TIMEOUT"); }
std::chrono::seconds download_timeout() { return timeout("HF_HUB_DOWNLOAD_TIMEOUT"); }

}  // namespace wick::hub
