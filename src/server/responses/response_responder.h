#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "server/generation/block_responder.h"
#include "server/responses/request.h"
#include "server/responses/store.h"

namespace wick::server::responses {

/// Writes a reply as a response, or as the events that build one, and stores it.
class ResponseResponder final : public BlockResponder {
 public:
  ResponseResponder(std::shared_ptr<Exchange> exchange, std::shared_ptr<const ServedModel> served,
                    ResponseRequest request, std::shared_ptr<Store> store);

 private:
  void begin_reply() override;
  void open_block(const Block& block) override;
  void extend_block(const Block& block, std::string_view piece) override;
  void close_block(const Block& block, bool is_cut_off) override;
  void end_reply(FinishReason reason) override;
  void fail_reply(const ApiError& error) override;

  void send_numbered(std::string_view type, std::string_view members);
  void send_item(std::string_view type, std::string_view item);
  /// An event about what the open item holds.
  void send_within(const Block& block, std::string_view type, std::string_view members);

  std::string open_item_id(const Block& block) const;
  std::string item_json(const Block& block, std::string_view status) const;
  std::string usage_json() const;
  std::string response_json(std::string_view status, std::string_view error = "null") const;

  /// Null if the response is not to be stored.
  const std::shared_ptr<Store> store_;
  const std::string owner_, settings_;
  const std::map<std::string, std::string> function_names_;
  const std::int64_t created_at_;
  /// Its output is the items that have been closed.
  StoredResponse response_;
  std::int64_t sequence_number_ = 0, reasoning_tokens_ = 0;
};

}  // namespace wick::server::responses
