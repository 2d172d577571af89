#include "engine/prompt_order.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace wick {

std::vector<std::int64_t> share_step(const Sequences& running, std::int64_t tokens) {
  struct Claim {
    std::size_t index;
    std::int64_t tokens;
  };
  std::vector<std::int64_t> shares;
  std::vector<Claim> claims;
  shares.reserve(running.size());
  for (const Sequence& sequence : running) {
    if (sequence.is_reading()) claims.push_back({shares.size(), sequence.unread()});
    shares.push_back(1);
  }
  if (claims.empty()) return shares;

  std::int64_t room = tokens - std::ssize(running);
  const auto grant = [&](Claim claim, std::int64_t most) {
    const std::int64_t more = std::min(claim.tokens - shares[claim.index], most);
    shares[claim.index] += more;
    room -= more;
  };
  grant(claims.front(), room / 2);
  std::ranges::sort(claims, {}, [](Claim claim) { return std::pair(claim.tokens, claim.index); });
  for (const Claim claim : claims) grant(claim, room);
  return shares;
}

std::vector<Sequences::iterator> much_shorter(Sequences& waiting, const Sequence& ahead) {
  std::vector<Sequences::iterator> found;
  for (auto sequence = waiting.begin(); sequence != waiting.end(); ++sequence) {
    if (2 * sequence->unread() <= ahead.unread()) found.push_back(sequence);
  }
  std::ranges::sort(found, {},
                    [](auto sequence) { return std::pair(sequence->unread(), sequence->id); });
  return found;
}

bool has_share_for(const Sequence& newcomer, const Sequences& running, std::int64_t tokens) {
  std::int64_t room = ceil_div(tokens - std::ssize(running), 2);
  for (const Sequence& other : running) {
    if (other.is_reading() && other.unread() <= newcomer.unread()) room -= other.unread();
  }
  return room > 0;
}

bool is_being_read(const Sequence& newcomer, const Sequences& running) {
  const std::int64_t page_end = round_up(newcomer.queued + 1, kPageSize);
  if (page_end >= newcomer.prefill_size || !newcomer.request.cache_scope) return false;
  const auto start = std::span(newcomer.tokens).first(page_end);
  return std::ranges::any_of(running, [&](const Sequence& other) {
    return other.is_reading() && other.queued < page_end && page_end <= other.prefill_size &&
           other.request.cache_scope && other.scope == newcomer.scope &&
           std::ranges::equal(start, std::span(other.tokens).first(page_end));
  });
}

}  // namespace wick
