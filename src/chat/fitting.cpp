#include "chat/fitting.h"

#include <algorithm>
#include <array>
#include <utility>

#include "chat/losses.h"
#include "chat/messages.h"
#include "chat/reply_rules.h"
#include "chat/tool_fitting.h"
#include "core/fail.h"
#include "text/jinja/printing.h"

namespace wick {

using jinja::List;
using jinja::Type;
using jinja::Value;

namespace {

constexpr auto kEffortLevels =
    std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});

/// The nearest level that the template takes, or the higher of two. Other values stay as they are.
Value fit_effort(const ProbedTemplate& chat_template, const Value& effort) {
  if (effort.is_number() && !chat_template.takes_numeric_effort()) {
    throw ChatError(
        R"(reasoning_effort must be a level such as "low" for this model, not a number)",
        "reasoning_effort");
  }
  if (!effort.is(Type::string)) return effort;
  const std::ptrdiff_t count = std::ssize(kEffortLevels);
  const std::ptrdiff_t asked =
      std::ranges::find(kEffortLevels, effort.text()) - kEffortLevels.begin();
  for (std::ptrdiff_t distance = 0; asked < count && distance < count; ++distance) {
    for (const std::ptrdiff_t level : {asked + distance, asked - distance}) {
      // Any effort is nearer to another than to none.
      const bool exists = level < count && (level > 0 || distance == 0);
      if (exists && chat_template.takes_effort(kEffortLevels[level])) {
        return jinja::TracedText(std::string(kEffortLevels[level]), jinja::Origin::model);
      }
    }
  }
  return effort;
}

/// Templates that join parts may yet have no code for those of a call, or of a later system
/// message.
bool keeps_parts(const ProbedTemplate& chat_template, const Value& message, bool is_first) {
  return !field_of(message, "tool_calls").truthy() && (is_first || !is_instruction(message)) &&
         chat_template.joins_parts(field_of(message, "role").text());
}

bool has_several_calls(const Value& message) {
  const Value calls = field_of(message, "tool_calls");
  return calls.is(Type::list) && calls.length() > 1;
}

List fit_messages(const ProbedTemplate& chat_template, List messages) {
  if (starts_with_system(messages) && !chat_template.takes_system_message()) {
    messages = without_system_messages(messages);
  }
  if (std::ranges::any_of(messages, has_several_calls) && chat_template.needs_single_calls()) {
    messages = with_single_calls(messages);
  }
  for (Value& message : messages) {
    if (has_text_parts(field_of(message, "content")) &&
        !keeps_parts(chat_template, message, &message == messages.data())) {
      message = with_joined_parts(message);
    }
    if (field_of(message, "tool_calls").truthy() && field_of(message, "content").truthy() &&
        chat_template.refuses_reasoning_beside_content()) {
      message = with_reasoning_in_content(message);
    }
    const bool has_ids =
        field_of(message, "tool_calls").truthy() || field_of(message, "tool_call_id").truthy();
    if (has_ids && chat_template.needs_short_call_ids()) message = with_short_call_ids(message);
  }
  return messages;
}

jinja::TracedText render_whole(const ProbedTemplate& chat_template,
                               const Conversation& conversation, List messages) {
  jinja::Entries variables =
      conversation.variables_at(fit_effort(chat_template, conversation.reasoning_effort));
  // Each rewriting is tried once.
  bool has_fitted_tools = false, has_gathered = false, has_folded = false, has_retold = false,
       has_alternated = false;
  for (;;) {
    const List fitted = fit_messages(chat_template, messages);
    jinja::TracedText prompt;
    try {
      prompt = chat_template.render(fitted, variables);
    } catch (const Error&) {
      const auto others = messages.begin() + (starts_with_system(messages) ? 1 : 0);
      if (conversation.has_tools && !std::exchange(has_fitted_tools, true)) {
        jinja::assign(variables, "tools", fit_tools(chat_template, field_of(variables, "tools")));
      } else if (std::any_of(others, messages.end(), is_instruction)) {
        // Many templates know instructions only as one system message at the start.
        messages = with_one_system_message(messages);
        has_gathered = true;
      } else if (std::ranges::any_of(messages, is_tool_result) &&
                 chat_template.tool_sample().empty()) {
        messages = with_tools_as_text(messages);
      } else if (chat_template.needs_alternating_roles() && !std::exchange(has_alternated, true)) {
        messages = with_alternating_roles(messages);
      } else {
        throw;
      }
      continue;
    }

    const Value* lost = first_lost_message(chat_template, fitted, variables, prompt);
    if (lost == nullptr) return prompt;
    if (is_instruction(*lost) && !std::exchange(has_gathered, true)) {
      messages = with_one_system_message(messages);
    } else if (is_instruction(*lost) && !std::exchange(has_folded, true)) {
      messages = without_system_messages(messages);
    } else if (is_tool_result(*lost) && !std::exchange(has_retold, true)) {
      messages = with_tools_as_text(messages);
    } else {
      fail("chat request: this model's template would leave out the {} message {}",
           quote(field_of(*lost, "role").text()),
           quote(jinja::str(field_of(with_joined_parts(*lost), "content")).bytes()));
    }
  }
}

}  // namespace

jinja::TracedText render_fitted(const ProbedTemplate& chat_template,
                                const Conversation& conversation) {
  List messages = conversation.messages;
  if (!conversation.continues)
    return render_whole(chat_template, conversation, std::move(messages));
  // The prompt is cut at a mark. Its space shows whether the template trims, as in transformers.
  const std::string mark = "THE_REPLY_GOES_ON_HERE";
  messages.back() = with_field(messages.back(), "content",
                               field_of(messages.back(), "content").text() + mark + ' ');
  const jinja::TracedText whole = render_whole(chat_template, conversation, std::move(messages));
  const std::string_view text = whole.bytes();
  const std::size_t end = text.rfind(mark);
  if (end == std::string_view::npos)
    fail("chat request: this model's template leaves out the end of the message to be continued");
  std::string_view kept = text.substr(0, end);
  if (!text.substr(end).starts_with(mark + ' '))
    kept = kept.substr(0, kept.find_last_not_of(" \t\r\n") + 1);
  return whole.slice(kept);
}

}  // namespace wick
