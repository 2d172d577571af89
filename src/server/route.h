#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/http/exchange.h"
#include "wick/error.h"

namespace wick::server {

/// An error's message with each of its paths cut down to the file's name.
std::string without_folders(std::string_view message);

/// A refusal, which each API words in its own form. The message of a 500 may come from anywhere,
/// so it loses its folders.
class ApiError : public Error {
 public:
  ApiError(int http_status, const std::string& message, std::string faulty_field = {},
           std::string error_code = {})
      : Error(http_status == 500 ? without_folders(message) : message),
        status(http_status),
        field(std::move(faulty_field)),
        code(std::move(error_code)) {}

  int status;
  /// Empty, or OpenAI's `param`.
  std::string field;
  /// Empty, or the API's own name for this kind of error.
  std::string code;
};

struct Route {
  using Refuse = std::function<HttpResponse(const ApiError&)>;

  const Refuse& refuser_of(const HttpRequest& head) const {
    return refuse_anthropic && !head.header("anthropic-version").empty() ? refuse_anthropic
                                                                         : refuse;
  }

  std::string method;
  /// One that ends in "*" matches every path that starts with the rest.
  std::string path;
  /// Runs on a worker thread. It may compute, but leaves waiting to callbacks that hold the
  /// exchange. It throws only before it has answered: an ApiError, or anything else for a 500.
  std::function<void(const HttpRequest&, const std::shared_ptr<Exchange>&)> handle;
  /// Words what `handle` throws, and the server's own refusals of a request for this route.
  Refuse refuse;
  /// Takes its place for Anthropic's clients, on a path that their API shares with another.
  Refuse refuse_anthropic;
  /// Needs no API key.
  bool is_open = false;
  /// Takes next to no time, so it runs on the network thread, and answers while workers are busy.
  bool is_instant = false;
  /// Its body is multipart/form-data rather than JSON.
  bool takes_form = false;
  /// For one whose bodies are larger than the server's usual limit.
  std::optional<std::size_t> max_body_bytes;
  /// Whether the model can do what it is for. If not, it only says so.
  bool suits_model = true;
};

void append_routes(std::vector<Route>& routes, std::vector<Route> more);

/// A POST route that does not suit the model, and says so.
Route refusing_route(std::string path, const ApiError& error,
                     HttpResponse (*refuse)(const ApiError&));

}  // namespace wick::server
