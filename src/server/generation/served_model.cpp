#include "server/generation/served_model.h"

#include <fmt/core.h>

#include "server/route.h"

namespace wick::server {
namespace {

[[noreturn]] void refuse_for_lack(std::string_view field, const Error& cause) {
  throw ApiError(400,
                 fmt::format("{} is not supported here: {}", field, without_folders(cause.what())),
                 std::string(field), "unsupported_parameter");
}

}  // namespace

ServedModel::ServedModel(GenerationService& service, const GenerationSettings& settings)
    : service_(service),
      rules_{.defaults = service.defaults(),
             .flags = settings.defaults,
             .vocabulary = service.vocabulary(),
             .max_choices = settings.max_client_batch_size,
             .models = ModelNames(settings.model_name, service.adapters())} {}

const Tokenizer& ServedModel::tokenizer(std::string_view field) const {
  try {
    return service_.text().tokenizer();
  } catch (const Error& error) {
    refuse_for_lack(field, error);
  }
}

const ChatTemplate& ServedModel::chat_template(std::string_view field) const {
  try {
    return service_.text().chat_template();
  } catch (const Error& error) {
    refuse_for_lack(field, error);
  }
}

void ServedModel::check_prompt(std::span<const TokenId> prompt, std::string_view field) const {
  const std::string param(field);
  if (prompt.empty()) {
    throw ApiError(400, param + " is empty; give at least one token", param, "invalid_value");
  }
  const PromptUse use = service_.prompt_use();
  if (std::ssize(prompt) <= use.longest()) return;
  // Client libraries look for the words "maximum context length is".
  throw ApiError(400,
                 fmt::format("this model's maximum context length is {} tokens, and the {} "
                             "tokens of the {} {}",
                             use.is_source() ? use.longest() : use.context, prompt.size(), field,
                             use.is_source() ? "are more than its encoder reads"
                                             : "leave no room for a reply"),
                 param, "context_length_exceeded");
}

std::span<const TokenBytes> ServedModel::tokens() const {
  const auto& tables = service_.text().tables();
  return tables ? tables->tokens() : std::span<const TokenBytes>();
}

}  // namespace wick::server
