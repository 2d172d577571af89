#pragma once

#include <string>
#include <string_view>

#include "server/http/exchange.h"

// The spelling of HTTP's parts.
namespace wick::server {

bool equal_in_any_case(std::string_view a, std::string_view b);

/// The percent-decoded path of a request's target, which may be a whole URL.
std::string target_path(std::string_view target);

/// Percent-encodes all but visible ASCII, which makes any bytes fit for a log or a message.
std::string printable(std::string_view bytes);

/// The status line and the headers, with the empty line that ends them.
std::string format_head(int status, const Headers& headers);

}  // namespace wick::server
