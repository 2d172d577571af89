#include "server/openai/dialect.h"

#include "wick/error.h"

namespace wick::server::openai {
namespace {

constexpr std::string_view kCallProbe = R"({
  "tools": [{"type": "function", "function": {
    "name": "probe", "description": "Described here.", "parameters": {
      "type": "object", "properties": {"key": {"type": "integer", "description": "A key."}}}}}],
  "messages": [
    {"role": "user", "content": "Question"},
    {"role": "assistant", "tool_calls": [{"id": "123456789", "type": "function",
      "function": {"name": "probe", "arguments": {"key": 1}}}]},
    {"role": "tool", "tool_call_id": "123456789", "content": "Result"}]})";

constexpr std::string_view kReasoningProbe = R"([
  {"role": "user", "content": "Question"},
  {"role": "assistant", "reasoning_content": "Thought", "content": "Answer"}])";

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Empty if the template refuses.
std::string render_probe(const ChatTemplate& chat_template, std::string_view probe) {
  try {
    return chat_template.render_request(probe);
  } catch (const Error&) {
    return {};
  }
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
    : calls(find_call_syntax(render_probe(chat_template, kCallProbe), tokenizer)),
      reasons(tokenizer.token_to_id(kThinkClose) ||
              contains(render_probe(chat_template, kReasoningProbe), kThinkOpen)) {}

Reasoning Dialect::reasoning_after(std::string_view prompt) const {
  return reasons ? wick::reasoning_after(prompt) : Reasoning::none;
}

}  // namespace wick::server::openai
