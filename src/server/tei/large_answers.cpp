#include "server/tei/large_answers.h"

#include "core/fail.h"
#include "server/route.h"

namespace wick::server::tei {

std::shared_ptr<Budget::Share> LargeAnswers::reserve(std::size_t bytes, Exchange& exchange) const {
  if (bytes > kMaxBytes) {
    throw ApiError(
        422, fmt::format("the answer would take {}, and the limit is {}; send fewer or "
                         "shorter inputs",
                         format_bytes(static_cast<std::int64_t>(bytes)), format_bytes(kMaxBytes)));
  }
  auto share = std::make_shared<Budget::Share>(budget_);
  if (!share->grow_to(bytes)) {
    throw ApiError(429, "the server holds too many large answers; try again later");
  }
  // The exchange keeps an action for just as long as it has the response.
  exchange.on_disconnect([share] {});
  return share;
}

}  // namespace wick::server::tei
