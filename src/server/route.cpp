#include "server/route.h"

namespace wick::server {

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
          .is_instant = true};
}

}  // namespace wick::server
