#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/generation/responder.h"
#include "server/openai/choice.h"

namespace wick::server::openai {

/// What a route calls its responses.
struct ResponseKind {
  std::string_view id_prefix, object, chunk_object;
};

/// Turns the tokens of one request's choices into its response, whole or as server-sent events.
class ChoiceResponder final : public Responder {
 public:
  ChoiceResponder(std::shared_ptr<Exchange> exchange, const ResponseKind& kind,
                  std::shared_ptr<const ServedModel> model, ReplyOptions options);

  /// The choices of one prompt are added one after another. Gives the job until the next is added.
  GenerationService::Job& add(std::vector<TokenId> prompt, std::unique_ptr<Choice> choice);

 private:
  bool write_token(std::size_t index, const GenerationService::Delta& delta) override;
  void write_failure(const ApiError& error) override;
  void stream_token(std::size_t index, bool is_last);
  void respond_whole();

  std::string choice_json(std::size_t index);
  std::string response_json(std::string_view choices, bool with_usage) const;

  /// The members that every chunk repeats.
  std::string head_;
  std::vector<std::unique_ptr<Choice>> choices_;
  std::size_t finished_ = 0;
};

}  // namespace wick::server::openai
