#pragma once

#include <cstdint>
#include <vector>

#include "engine/step.h"

// Whose prompts are read first. They are read in order, which suits prompts of one size best, but
// up to half of each step goes to much shorter ones that came later.
namespace wick {

/// How many of a step's tokens each running sequence may take. All get one. Of the rest, the first
/// prompt gets half, and then each gets what it needs, the shortest first.
std::vector<std::int64_t> share_step(const Sequences& running, std::int64_t tokens);

/// The waiting sequences that have at most half as much to read as `ahead`, the shortest first.
std::vector<Sequences::iterator> much_shorter(Sequences& waiting, const Sequence& ahead);

/// Whether a step of so many tokens has some to spare for one more prompt, after the first and
/// those that are no longer.
bool has_share_for(const Sequence& newcomer, const Sequences& running, std::int64_t tokens);

/// Whether a running prompt is yet to store the newcomer's next page, so that waiting saves work.
bool is_being_read(const Sequence& newcomer, const Sequences& running);

}  // namespace wick
