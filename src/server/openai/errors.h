#pragma once

#include <string>

#include "server/route.h"

namespace wick::server::openai {

/// {"error": {"message", "type", "param", "code"}}.
std::string error_json(const ApiError& error);
HttpResponse refuse(const ApiError& error);

}  // namespace wick::server::openai
