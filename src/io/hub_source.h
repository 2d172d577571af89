#pragma once

#include <memory>

#include "io/hub_url.h"
#include "io/model_source.h"

namespace wick::hub {

/// The files of one commit of a repository, or of a folder in it, through the cache.
std::unique_ptr<ModelSource> open(const Location& location, const HubOptions& options);

}  // namespace wick::hub
