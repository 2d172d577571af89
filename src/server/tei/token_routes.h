#pragma once

#include <optional>
#include <vector>

#include "server/route.h"
#include "server/tei/input_rules.h"

namespace wick::server::tei {

/// /tokenize and /decode, which say so if the model has no tokenizer.
std::vector<Route> token_routes(const std::optional<Tokenizer>& tokenizer, const InputRules& rules);

}  // namespace wick::server::tei
