#pragma once

#include <functional>

#include "cli/commands.h"

namespace wick::cli {

/// Runs a command's `work`, which gets null unless --tensor-parallel is above 1. Then it runs only
/// on rank 0, while the other ranks follow its engine; they are started here unless mpirun or
/// torchrun did that. If any rank fails, this process ends at once.
void with_ranks(const ModelFlags& model, const std::function<void(const SharedRanks&)>& work);

}  // namespace wick::cli
