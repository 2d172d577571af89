#pragma once

#include <vector>

#include "runtime/link.h"
#include "runtime/placement.h"

// Both wait for as long as the placement's patience, and then throw.
namespace wick {

/// For rank 0: its links to the others, in their order, once all have arrived.
std::vector<Link> await_ranks(const Placement& placement, const os::Socket& listener);

/// For the others: the link to rank 0, once all have arrived.
Link reach_first_rank(const Placement& placement);

}  // namespace wick
