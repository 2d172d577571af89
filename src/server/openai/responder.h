#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/exchange.h"
#include "server/openai/choice.h"
#include "server/openai/reply_options.h"
#include "server/openai/served_model.h"
#include "tasks/generate/generation_service.h"

namespace wick::server::openai {

/// What a route calls its responses.
struct ResponseKind {
  std::string_view id_prefix, object, chunk_object;
};

/// Turns the tokens of one request's choices into its response, whole or as server-sent events.
class Responder : public std::enable_shared_from_this<Responder> {
 public:
  Responder(std::shared_ptr<Exchange> exchange, const ResponseKind& kind,
            std::shared_ptr<const ServedModel> model, ReplyOptions options);

  /// The choices of one prompt are added one after another. Gives the job until the next is added.
  GenerationService::Job& add(std::vector<TokenId> prompt, std::unique_ptr<Choice> choice);
  /// Submits them, or throws a refusal. From here on, their jobs keep this alive.
  void start();

 private:
  struct Reply {
    std::unique_ptr<Choice> choice;
    bool has_started = false;
  };

  /// Returns false once that choice is whole, which its parser may know before the service does.
  bool receive(std::size_t index, const GenerationService::Delta& delta);
  void stream_token(std::size_t index, bool is_last);
  void respond_whole();
  void fail(const std::string& message);

  bool is_first_of_prompt(std::size_t index) const;
  std::string choice_json(std::size_t index);
  std::string response_json(std::string_view choices, bool with_usage) const;

  std::shared_ptr<Exchange> exchange_;
  /// The choices refer to its table of tokens.
  std::shared_ptr<const ServedModel> model_;
  ReplyOptions options_;
  /// The members that every chunk repeats.
  std::string head_;
  std::vector<GenerationService::Job> jobs_;
  /// Holds back a first token that comes before `start` has ended.
  std::mutex starting_;
  GenerationService::Cancel cancel_;

  // Once the jobs are submitted, only the service's thread touches these.
  std::vector<Reply> replies_;
  std::size_t finished_ = 0;
  bool has_failed_ = false;
  std::int64_t prompt_tokens_ = 0, cached_tokens_ = 0, completion_tokens_ = 0;
};

}  // namespace wick::server::openai
