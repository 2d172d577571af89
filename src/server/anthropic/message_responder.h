#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/anthropic/request.h"
#include "server/generation/block_responder.h"

namespace wick::server::anthropic {

/// Writes a reply as a message, or as the events that build one.
class MessageResponder final : public BlockResponder {
 public:
  MessageResponder(std::shared_ptr<Exchange> exchange, std::shared_ptr<const ServedModel> served,
                   const MessageRequest& request);

 private:
  void begin_reply() override;
  bool shows_reasoning() const override { return asks_for_thinking_; }
  void open_block(const Block& block) override;
  void extend_block(const Block& block, std::string_view piece) override;
  void close_block(const Block& block, bool is_cut_off) override;
  void end_reply(FinishReason reason) override;
  void fail_reply(const ApiError& error) override;

  void send_delta(std::string_view type, std::string_view key, std::string_view text);
  std::string_view stop_reason(FinishReason reason) const;
  std::string usage_json() const;
  std::string message_json(std::string_view stop_members) const;

  const std::string id_;
  const bool asks_for_thinking_;
  /// The blocks that have been closed, and how many they are.
  std::string content_;
  std::size_t index_ = 0;
};

}  // namespace wick::server::anthropic
