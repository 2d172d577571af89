#pragma once

#include <string>

#include "server/route.h"

namespace wick::server::anthropic {

/// "error": {"type", "message"}, which is a member of a refusal and of a stream's last event.
std::string error_member(const ApiError& error);
HttpResponse refuse(const ApiError& error);

}  // namespace wick::server::anthropic
