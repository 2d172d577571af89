#pragma once

#include <vector>

#include "server/route.h"

// The chat page. It needs no key, and asks its user for the one that the API needs.
namespace wick::server::page {

/// Whether a browser asks for `/`, which to other clients is a health check.
bool is_wanted_by(const HttpRequest& request);
HttpResponse document();
/// What the document loads.
std::vector<Route> file_routes();

}  // namespace wick::server::page
