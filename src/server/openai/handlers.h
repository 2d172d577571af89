#pragma once

#include <memory>

#include "server/generation/served_model.h"
#include "server/http/exchange.h"

// Each reads a request and submits its jobs, or throws a refusal.
namespace wick::server::openai {

void serve_completion(const std::shared_ptr<const ServedModel>& model, const HttpRequest& http,
                      const std::shared_ptr<Exchange>& exchange);
void serve_chat(const std::shared_ptr<const ServedModel>& model, const HttpRequest& http,
                const std::shared_ptr<Exchange>& exchange);

}  // namespace wick::server::openai
