#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chat/reply_parser.h"
#include "server/openai/logprobs.h"
#include "tasks/generate/generation_service.h"

namespace wick::server::openai {

/// One reply, in the words of its route.
class Choice {
 public:
  virtual ~Choice() = default;

  /// An end token is no part of the reply, and so has no entry in its logprobs.
  virtual void add(const GenerationService::Delta& delta) = 0;
  /// The route's own JSON members, for what was added since the last call.
  virtual std::string take() = 0;
  /// Empty until the reply has ended.
  virtual std::string_view finish_reason() const = 0;
};

class CompletionChoice final : public Choice {
 public:
  CompletionChoice(std::string echoed, std::optional<CompletionLogprobs> logprobs)
      : text_(std::move(echoed)), logprobs_(std::move(logprobs)) {}

  void add(const GenerationService::Delta& delta) override;
  std::string take() override;
  std::string_view finish_reason() const override { return finish_reason_; }

 private:
  std::string text_;
  std::optional<CompletionLogprobs> logprobs_;
  std::string_view finish_reason_;
};

class ChatChoice final : public Choice {
 public:
  struct Options {
    ReplyReader reader;
    std::optional<ChatLogprobs> logprobs;
    bool is_streamed = false;
  };

  explicit ChatChoice(Options options) : options_(std::move(options)) {}

  void add(const GenerationService::Delta& delta) override;
  std::string take() override;
  std::string_view finish_reason() const override { return finish_reason_; }

 private:
  std::string calls_json(const std::vector<ToolCall>& calls);

  Options options_;
  ReplyParts parts_;
  std::size_t calls_sent_ = 0;
  bool has_sent_role_ = false;
  std::string_view finish_reason_;
};

}  // namespace wick::server::openai
