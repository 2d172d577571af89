#pragma once

#include <memory>
#include <string_view>

#include "io/model_source.h"

namespace wick::hub {

/// The files of one commit of a repository, through the cache. `repo` satisfies is_repo_id.
/// With `needs_list`, the hub is asked for the names of the files even of a cached commit.
std::unique_ptr<ModelSource> open(std::string_view repo, const HubOptions& options,
                                  bool needs_list);

}  // namespace wick::hub
