#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/generation/reply_options.h"
#include "tasks/generate/generation_service.h"

namespace wick::server {

struct GenerationSettings {
  std::string model_name;
  /// The most replies to one request: its prompts times its `n`.
  std::int64_t max_client_batch_size = 32;
  /// For requests that do not give their own.
  GenerateOptions defaults;
};

/// What the routes that generate share. Any number of threads may use one at once.
class ServedModel {
 public:
  /// The service outlives this.
  ServedModel(GenerationService& service, const GenerationSettings& settings);

  GenerationService& service() const { return service_; }
  const RequestRules& rules() const { return rules_; }

  // These throw a 400 that names `field` if the model lacks what it needs.
  const Tokenizer& tokenizer(std::string_view field) const;
  const ChatTemplate& chat_template(std::string_view field) const;
  /// Throws a 400 unless it has tokens and leaves room for a reply.
  void check_prompt(std::span<const TokenId> prompt, std::string_view field) const;

  /// Empty without a tokenizer.
  std::span<const TokenBytes> tokens() const;

 private:
  GenerationService& service_;
  RequestRules rules_;
};

}  // namespace wick::server
