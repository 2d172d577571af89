#include "server/responses/routes.h"

#include <utility>

#include "core/fail.h"
#include "server/access.h"
#include "server/http/syntax.h"
#include "server/openai/errors.h"
#include "server/responses/response_responder.h"

namespace wick::server::responses {
namespace {

constexpr std::string_view kFolder = "/v1/responses/";

/// Another client's response gets the same answer as one that never was.
[[noreturn]] void refuse_unknown(std::string_view id) {
  throw ApiError(404, fmt::format("there is no stored response {}", printable(id)), {},
                 "not_found");
}

std::string id_in(const HttpRequest& http) {
  if (http.path.ends_with("/input_items")) {
    throw ApiError(404, "listing a response's input items is not supported; keep what you sent");
  }
  return http.path.substr(kFolder.size());
}

}  // namespace

std::vector<Route> routes(const std::shared_ptr<const ServedModel>& model,
                          const std::shared_ptr<Store>& store) {
  const auto create = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    ResponseRequest request(Body(http.body), model->rules(), *store, credentials_of(http));
    request.options.set_sender(http);
    std::make_shared<ResponseResponder>(exchange, model, std::move(request), store)->start();
  };
  const auto count = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    const ResponseRequest request(Body(http.body), model->rules(), *store, credentials_of(http));
    exchange->respond(
        {.body = fmt::format(R"({{"object":"response.input_tokens","input_tokens":{}}})",
                             request.prompt(*model).ids.size())});
  };
  const auto retrieve = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    const std::string id = id_in(http);
    const auto response = store->find(credentials_of(http), id);
    if (!response) refuse_unknown(id);
    exchange->respond({.body = response->json});
  };
  const auto erase = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    const std::string id = id_in(http);
    if (!store->erase(credentials_of(http), id)) refuse_unknown(id);
    exchange->respond(
        {.body = fmt::format(R"({{"id":"{}","object":"response","deleted":true}})", id)});
  };
  const std::string any_id = fmt::format("{}*", kFolder);
  const ApiError lacking(404,
                         "compacting and cancelling are not supported; shorten the input yourself, "
                         "and close a response's connection to cancel it");
  return {{"POST", "/v1/responses", create, openai::refuse},
          {"POST", "/v1/responses/input_tokens", count, openai::refuse},
          refusing_route(any_id, lacking, openai::refuse),
          {"GET", any_id, retrieve, openai::refuse},
          {"DELETE", any_id, erase, openai::refuse}};
}

}  // namespace wick::server::responses
