#include "chat/losses.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "chat/conversation.h"
#include "text/jinja/unicode.h"
#include "wick/error.h"

namespace wick {

using jinja::List;
using jinja::TracedText;
using jinja::Type;
using jinja::Value;

namespace {

/// Digits pass through every filter and every escape.
constexpr std::string_view kMarkStart = "8675309";

std::string mark_for(std::size_t index) { return fmt::format("{}{:09}", kMarkStart, index); }

/// Finds texts in a prompt, each after the last, in linear time. It may miss one that is there.
class PromptCursor {
 public:
  explicit PromptCursor(const TracedText& prompt) : prompt_(prompt), rest_(prompt.bytes()) {}

  bool passes(const Value& content) {
    if (has_text_parts(content)) {
      return std::ranges::all_of(content.items(),
                                 [&](const Value& part) { return passes(field_of(part, "text")); });
    }
    if (!content.is(Type::string)) return content.is(Type::none);
    const std::string_view text = jinja::strip(content.text()), start = text.substr(0, kSought);
    if (text.empty()) return true;
    // The template's own text may have the same words.
    const jinja::Origin origin = content.traced().origin_of(start);
    for (std::size_t at = 0; (at = rest_.find(start, at)) != std::string_view::npos; ++at) {
      if (prompt_.origin_of(rest_.substr(at, start.size())) != origin) continue;
      if (!rest_.substr(at).starts_with(text)) return false;
      rest_.remove_prefix(at + text.size());
      return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t kSought = 32;

  const TracedText& prompt_;
  std::string_view rest_;
};

bool has_text_to_lose(const Value& message) {
  const Value content = field_of(message, "content");
  return field_of(message, "role").text() != "assistant" &&
         (content.is(Type::string) ? !jinja::strip(content.text()).empty() : content.truthy());
}

Value with_mark(const Value& message, const std::string& mark) {
  if (!has_text_parts(field_of(message, "content"))) return with_field(message, "content", mark);
  const Value part = jinja::Entries{{"type", "text"}, {"text", mark}};
  return with_field(message, "content", List(1, part));
}

std::set<std::string_view> marks_in(std::string_view prompt) {
  const std::size_t size = mark_for(0).size();
  std::set<std::string_view> marks;
  for (std::size_t at = 0; (at = prompt.find(kMarkStart, at)) != std::string_view::npos; ++at) {
    marks.insert(prompt.substr(at, size));
  }
  return marks;
}

}  // namespace

const Value* first_lost_message(const ProbedTemplate& chat_template, const List& messages,
                                const jinja::Entries& variables, const TracedText& prompt) {
  PromptCursor cursor(prompt);
  const auto is_there = [&](const Value& turn) { return cursor.passes(field_of(turn, "content")); };
  if (std::ranges::all_of(messages, is_there)) return nullptr;

  // A text may have been escaped, edited or moved. A mark in its place shows whether it is used.
  List marked = messages;
  for (std::size_t i = 0; i < marked.size(); ++i) {
    if (has_text_to_lose(marked[i])) marked[i] = with_mark(marked[i], mark_for(i));
  }
  TracedText marked_prompt;
  try {
    marked_prompt = chat_template.render(marked, variables);
  } catch (const Error&) {
    return nullptr;  // It reads the texts themselves, and has accepted the real ones.
  }
  const std::set<std::string_view> marks = marks_in(marked_prompt.bytes());
  const auto is_users = [](const Value& turn) { return field_of(turn, "role").text() == "user"; };
  // One that shows nothing even of the user's takes its input from other variables.
  if (marks.empty() && std::ranges::any_of(messages, is_users)) return nullptr;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    if (has_text_to_lose(messages[i]) && !marks.contains(mark_for(i))) return &messages[i];
  }
  return nullptr;
}

}  // namespace wick
