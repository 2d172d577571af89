#include "server/route.h"

#include <algorithm>

namespace wick::server {
namespace {

constexpr std::string_view kPathSeparators = "/\\";

std::string_view last_component(std::string_view path) {
  path = path.substr(0, path.find_last_not_of(kPathSeparators) + 1);
  return path.substr(path.find_last_of(kPathSeparators) + 1);
}

bool is_absolute_path(std::string_view word) {
  return (word.starts_with('/') && word != "/ ") || word.find(":\\") == 1;
}

}  // namespace

std::string without_folders(std::string_view message) {
  std::string result;
  // An error starts with its file, whose path may be relative, or have spaces.
  if (const std::size_t end = message.find(": "); end != std::string_view::npos) {
    result = last_component(message.substr(0, end));
    message.remove_prefix(end);
  }
  while (!message.empty()) {
    const std::size_t end = std::min(message.find_first_of(" \n\"'("), message.size() - 1);
    const std::string_view word = message.substr(0, end + 1);
    result += is_absolute_path(word) ? last_component(word) : word;
    message.remove_prefix(word.size());
  }
  return result;
}

void append_routes(std::vector<Route>& routes, std::vector<Route> more) {
  for (Route& route : more) routes.push_back(std::move(route));
}

Route refusing_route(std::string path, const ApiError& error,
                     HttpResponse (*refuse)(const ApiError&)) {
  return {.method = "POST",
          .path = std::move(path),
          .handle = [response = refuse(error)](
                        const HttpRequest&, const auto& exchange) { exchange->respond(response); },
          .refuse = refuse,
          .is_instant = true,
          .suits_model = false};
}

}  // namespace wick::server
