#include "server/openai/dialect.h"

#include "text/chat_template.h"

namespace wick::server::openai {
namespace {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::optional<CallSyntax> find_call_syntax(std::string_view prompt, const Tokenizer& tokenizer) {
  if (!contains(prompt, "Described here.")) return std::nullopt;
  if (contains(prompt, kHermesCalls.open)) {
    // Some models put XML between the same markers.
    return contains(prompt, R"("arguments")") ? std::optional(kHermesCalls) : std::nullopt;
  }
  const bool is_llama = contains(prompt, R"({"name": "probe", "parameters": {"key")") ||
                        tokenizer.token_to_id(kLlamaCalls.open);
  return is_llama ? std::optional(kLlamaCalls) : std::nullopt;
}

}  // namespace

Dialect::Dialect(const ChatTemplate& chat_template, const Tokenizer& tokenizer)
    : calls(find_call_syntax(tool_sample(chat_template), tokenizer)) {}

}  // namespace wick::server::openai
