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

}  // namespace

std::vector<Route> routes(const std::shared_ptr<const ServedModel>& model,
                          const std::shared_ptr<Store>& store) {
  const auto create = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    ResponseRequest request(Body(http.body), model->rules(), *store, credentials_of(http));
    request.options.set_sender(http);
    std::make_shared<ResponseResponder>(exchange, model, std::move(request), store)->start();
  };
  const auto retrieve = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    const std::string id = http.path.substr(kFolder.size());
    const auto response = store->find(credentials_of(http), id);
    if (!response) refuse_unknown(id);
    exchange->respond({.body = response->json});
  };
  const auto erase = [=](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    const std::string id = http.path.substr(kFolder.size());
    if (!store->erase(credentials_of(http), id)) refuse_unknown(id);
    exchange->respond(
        {.body = fmt::format(R"({{"id":"{}","object":"response","deleted":true}})", id)});
  };
  const std::string any_id = fmt::format("{}*", kFolder);
  return {{"POST", "/v1/responses", create, openai::refuse},
          {"GET", any_id, retrieve, openai::refuse},
          {"DELETE", any_id, erase, openai::refuse}};
}

}  // namespace wick::server::responses
