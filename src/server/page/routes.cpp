#include "server/page/routes.h"

#include <algorithm>
#include <string_view>

#include "server/page/embedded_sources.h"
#include "server/tei/errors.h"

namespace wick::server::page {
namespace {

constexpr std::string_view kDocument = "index.html";

/// A second line of defence against a model's text: the browser runs only these files, parses no
/// string as HTML, and reaches no other server.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const char* content_type_of(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return "image/svg+xml";
}

HttpResponse response_with(const EmbeddedSource& file) {
  return {.body = file.text,
          .content_type = content_type_of(file.name),
          .headers = {{"Cache-Control", "no-store"},
                      {"Content-Security-Policy", kPolicy},
                      {"Referrer-Policy", "same-origin"},
                      {"X-Content-Type-Options", "nosniff"},
                      {"X-DNS-Prefetch-Control", "off"}}};
}

}  // namespace

std::vector<Route> file_routes() {
  std::vector<Route> routes;
  for (const EmbeddedSource& file : embedded_sources()) {
    if (file.name == kDocument) continue;
    const auto handle = [&file](const HttpRequest&, const auto& exchange) {
      exchange->respond(response_with(file));
    };
    routes.push_back({.method = "GET",
                      .path = std::string("/page/") + file.name,
                      .handle = handle,
                      .refuse = tei::refuse,
                      .is_open = true,
                      .is_instant = true});
  }
  return routes;
}

bool is_wanted_by(const HttpRequest& request) {
  return request.path == "/" && request.header("Accept").find("text/html") != std::string::npos;
}

HttpResponse document() {
  const std::span<const EmbeddedSource> files = embedded_sources();
  return response_with(*std::ranges::find(files, kDocument, &EmbeddedSource::name));
}

}  // namespace wick::server::page
