#pragma once

#include "server/route.h"

namespace wick::server::tei {

/// TEI's name for it: its code if it has one, else what goes with its status.
std::string error_type(const ApiError& error);

/// {"error", "error_type"}.
HttpResponse refuse(const ApiError& error);
/// {"message", "code", "type"}, as on the routes that imitate OpenAI's.
HttpResponse refuse_as_openai(const ApiError& error);

}  // namespace wick::server::tei
