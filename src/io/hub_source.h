#pragma once

#include <memory>
#include <string_view>

#include "io/model_source.h"

namespace wick::hub {

/// The files of one commit of a repository, through the cache. `repo` satisfies is_repo_id.
std::unique_ptr<ModelSource> open(std::string_view repo, const HubOptions& options);

}  // namespace wick::hub
