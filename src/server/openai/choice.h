#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "chat/reply_parser.h"
#include "server/openai/logprobs.h"
#include "tasks/generate/generation_service.h"

namespace wick::server::openai {

/// One reply, in the words of its route.
class Choice {
 public:
  virtual ~Choice() = default;

  /// An end token is no part of the reply, and so has no entry in its logprobs, unless the prompt
  /// is scored.
  virtual void add(const GenerationService::Delta& delta) = 0;
  /// The route's own JSON members, for what was added since the last call.
  virtual std::string take() = 0;
  /// Empty until the reply has ended.
  virtual std::string_view finish_reason() const = 0;
};

/// What a completion repeats of its prompt.
struct Echo {
  std::string text;
  /// The prompt's first token, if the logprobs start with it.
  std::optional<TokenId> first_scored;
  /// Whether nothing follows it.
  bool is_all = false;
};

class CompletionChoice final : public Choice {
 public:
  CompletionChoice(Echo echo, std::optional<CompletionLogprobs> logprobs)
      : echo_(std::move(echo)),
        text_(std::exchange(echo_.text, {})),
        logprobs_(std::move(logprobs)) {}

  void add(const GenerationService::Delta& delta) override;
  std::string take() override;
  std::string_view finish_reason() const override { return finish_reason_; }

 private:
  Echo echo_;
  bool has_started_ = false;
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
