#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/openai/dialect.h"
#include "server/openai/reply_options.h"
#include "server/openai/routes.h"
#include "tasks/generate/generation_service.h"
#include "text/grammar/grammar.h"

namespace wick::server::openai {

/// What the two routes share. Any number of threads may use one at once.
class ServedModel {
 public:
  ServedModel(GenerationService& service, const GenerationSettings& settings);

  GenerationService& service() const { return service_; }
  const std::string& name() const { return name_; }
  const RequestRules& rules() const { return rules_; }

  // These throw a 400 that names `field` if the model lacks what it needs.
  const Tokenizer& tokenizer(std::string_view field) const;
  const ChatTemplate& chat_template(std::string_view field) const;
  /// Throws a 400 unless it has tokens and leaves room for a reply.
  void check_prompt(std::span<const TokenId> prompt, std::string_view field) const;

  // These are made when first needed, so that the server starts sooner.
  /// Empty without a tokenizer.
  std::span<const TokenBytes> tokens() const;
  const Dialect& dialect() const;
  const grammar::Compiler& compiler() const;

 private:
  template <typename T>
  class Lazy {
   public:
    const T& get(const auto& make) const {
      const std::lock_guard lock(mutex_);
      if (!value_) make(value_);
      return *value_;
    }

   private:
    mutable std::mutex mutex_;
    mutable std::optional<T> value_;
  };

  GenerationService& service_;
  std::string name_;
  RequestRules rules_;
  Lazy<std::vector<TokenBytes>> tokens_;
  Lazy<Dialect> dialect_;
  Lazy<grammar::Compiler> compiler_;
};

}  // namespace wick::server::openai
