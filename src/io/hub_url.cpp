#include "io/hub_url.h"

#include <algorithm>
#include <array>
#include <span>

#include "core/fail.h"
#include "formats/inner_path.h"
#include "formats/weight_files.h"
#include "io/http.h"
#include "io/hub_names.h"
#include "io/hub_settings.h"

namespace wick::hub {
namespace {

using Segments = std::span<const std::string_view>;

constexpr std::string_view kHubScheme = "hf://";

/// What follows the hub's own host, if that is what `address` starts with.
std::optional<std::string_view> after_hub_host(std::string_view address) {
  for (const std::string_view host : {"huggingface.co/", "www.huggingface.co/", "hf.co/"}) {
    if (ascii::lower(address.substr(0, host.size())) == host) return address.substr(host.size());
  }
  return std::nullopt;
}

std::string_view path_on_hub(std::string_view url) {
  if (url.starts_with(kHubScheme)) return url.substr(kHubScheme.size());
  const std::size_t scheme = url.find("://");
  if (const auto path = after_hub_host(url.substr(scheme == url.npos ? 0 : scheme + 3)))
    return *path;
  if (const std::string own = endpoint() + "/"; url.starts_with(own)) return url.substr(own.size());
  // The URL is not shown, as it may hold a password.
  fail(
      "model: this URL is not on the Hugging Face hub; download the model, or set HF_ENDPOINT to "
      "the mirror that has it");
}

bool is_view(Segments segments, std::size_t index) {
  constexpr auto kViews = std::to_array<std::string_view>({"tree", "blob", "resolve", "raw"});
  return index + 1 < segments.size() && std::ranges::count(kViews, segments[index]) > 0;
}

/// Takes the revision off the front. That of a pull request is refs/pr/N, escaped or not.
std::string take_revision(std::string_view first, Segments& rest) {
  if (first != "refs" || rest.size() < 2) return percent_decode(first);
  std::string revision = fmt::format("refs/{}/{}", rest[0], rest[1]);
  rest = rest.subspan(2);
  return revision;
}

void set_path(Location& location, Segments segments, bool is_file) {
  if (is_file && !segments.empty()) {
    location.file = percent_decode(segments.back());
    segments = segments.first(segments.size() - 1);
  }
  for (const std::string_view name : segments) location.folder += percent_decode(name) + '/';
}

/// OWNER/NAME/VIEW/REVISION/PATH. The oldest repositories have no owner.
Location parse_site_path(Segments segments) {
  const std::size_t parts = is_view(segments, 1) && !is_view(segments, 2) ? 1 : 2;
  Location location{listed(segments.first(std::min(parts, segments.size())), "/")};
  // Any other page of a repository, such as its discussions, stands for the whole.
  if (!is_view(segments, parts)) return location;
  Segments rest = segments.subspan(parts + 2);
  location.revision = take_revision(segments[parts + 1], rest);
  set_path(location, rest, /*is_file=*/segments[parts] != "tree");
  return location;
}

/// OWNER/NAME@REVISION/PATH.
Location parse_scheme_path(Segments segments) {
  const bool has_owner = segments.size() > 1 && segments[0].find('@') == std::string_view::npos;
  const std::size_t parts = std::min<std::size_t>(has_owner ? 2 : 1, segments.size());
  const std::string front = listed(segments.first(parts), "/");
  const std::size_t at = front.find('@');
  Location location{front.substr(0, at)};
  Segments rest = segments.subspan(parts);
  if (at != std::string::npos) location.revision = take_revision(front.substr(at + 1), rest);
  const std::string_view last = rest.empty() ? "" : rest.back();
  set_path(location, rest,
           last.ends_with(".gguf") || last.ends_with(".json") || is_weight_file(last));
  return location;
}

}  // namespace

bool is_url(std::string_view name) {
  const std::size_t scheme = name.find("://");
  if (scheme != name.npos && scheme > 1 && ascii::is_word(name.substr(0, scheme), "")) return true;
  std::error_code ignored;
  return after_hub_host(name) && !std::filesystem::exists(name, ignored);
}

Location parse_url(std::string_view url) {
  std::string_view path = path_on_hub(url);
  path = path.substr(0, path.find_first_of("?#"));
  const std::string shown = quote(path);
  const std::size_t colon = std::min(path.rfind(':'), path.size());
  const std::string_view tag = path.substr(std::min(colon + 1, path.size()));
  const std::vector<std::string_view> all = ascii::pieces(path.substr(0, colon), "/");

  Segments segments = all;
  if (all.size() > 1 && all[0] == "models") segments = segments.subspan(1);
  Location location =
      url.starts_with(kHubScheme) ? parse_scheme_path(segments) : parse_site_path(segments);
  location.tag = percent_decode(tag);
  const bool is_model =
      !location.repo.starts_with("datasets/") && !location.repo.starts_with("spaces/");
  if (!is_model || !is_repo_id(location.repo) ||
      !is_inner_path(location.folder + (location.file.empty() ? "file" : location.file))) {
    fail("{}: not a model on the hub; use a URL such as https://huggingface.co/owner/model", shown);
  }
  return location;
}

}  // namespace wick::hub
