#include "server/anthropic/routes.h"

#include <fmt/core.h>

#include "server/anthropic/errors.h"
#include "server/anthropic/message_responder.h"

namespace wick::server::anthropic {

std::vector<Route> routes(const std::shared_ptr<const ServedModel>& model) {
  const auto create = [model](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    MessageRequest request(Body(http.body), model->rules());
    request.options.set_sender(http);
    std::make_shared<MessageResponder>(exchange, model, request)->start();
  };
  const auto count = [model](const HttpRequest& http, const std::shared_ptr<Exchange>& exchange) {
    const ChatPrompt prompt = MessageRequest(Body(http.body), model->rules()).prompt(*model);
    exchange->respond({.body = fmt::format(R"({{"input_tokens":{}}})", prompt.ids.size())});
  };
  return {{"POST", "/v1/messages", create, refuse},
          {"POST", "/v1/messages/count_tokens", count, refuse}};
}

}  // namespace wick::server::anthropic
