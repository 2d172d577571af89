#include "chat/probes.h"

#include <exception>

#include "chat/conversation.h"
#include "chat/messages.h"
#include "core/fail.h"

namespace wick {
namespace {

constexpr std::string_view kShortId = "123456789";
constexpr std::string_view kOutcome = R"("Outcome-7")";
/// A template that prints the list as it is doubles the backslash.
constexpr std::string_view kTwoParts =
    R"([{"type": "text", "text": "Part\\1"}, {"type": "text", "text": "Part\\2"}])";

bool shows(std::string_view prompt, std::string_view text) {
  return prompt.find(text) != std::string_view::npos;
}

/// `content` is JSON, here and below.
std::string probe_message(std::string_view role, std::string_view content = R"("Turn-5")") {
  return fmt::format(R"({{"role": "{}", "content": {}}})", role, content);
}

/// A question and its answer, between a system message, if one is given, and another question.
std::string turns_probe(std::string_view system, std::string_view answer = R"("Answer")") {
  return fmt::format("[{0}{1},{2},{1}]",
                     system.empty() ? "" : probe_message("system", system) + ",",
                     probe_message("user"), probe_message("assistant", answer));
}

/// `fields` go into the assistant's message.
std::string call_probe(std::string_view id, std::string_view content,
                       std::string_view fields = "") {
  return fmt::format(R"({{
    "add_generation_prompt": false,
    "tools": [{{"type": "function", "function": {{
      "name": "probe", "description": "Described here.", "parameters": {{
        "type": "object", "properties": {{"key": {{"type": "integer", "description": "A key."}}}}}}}}}}],
    "messages": [
      {{"role": "user", "content": "Question"}},
      {{"role": "assistant", {2}"tool_calls": [{{"id": "{0}", "type": "function",
        "function": {{"name": "probe", "arguments": {{"key": 1}}}}}}]}},
      {{"role": "tool", "tool_call_id": "{0}", "content": {1}}}]}})",
                     id, content, fields);
}

constexpr std::string_view kTwoCalls = R"({"tools": [], "messages": [
  {"role": "user", "content": "Question"},
  {"role": "assistant", "tool_calls": [
    {"id": "123456789", "type": "function", "function": {"name": "first_1", "arguments": {}}},
    {"id": "987654321", "type": "function", "function": {"name": "second_2", "arguments": {}}}]}]})";

/// `effort` is JSON.
std::string effort_probe(std::string_view effort) {
  return fmt::format(R"({{"reasoning_effort": {}, "messages": [{}]}})", effort,
                     probe_message("user"));
}

}  // namespace

ProbedTemplate::ProbedTemplate(TemplateSource source, const NamedTokens& tokens)
    : source_(std::move(source)) {
  for (const auto& [name, token] : tokens) {
    tokens_.emplace_back(name, jinja::TracedText(token, jinja::Origin::model));
  }
}

jinja::TracedText ProbedTemplate::render(const jinja::List& messages,
                                         const jinja::Entries& variables) const {
  const jinja::Template& chosen = parsed();
  jinja::Entries all = tokens_;
  all.insert(all.end(), variables.begin(), variables.end());
  all.emplace_back("messages", usual_spelling(messages));

  std::exception_ptr first_error;
  const auto attempt = [&]() -> std::optional<jinja::TracedText> {
    try {
      return chosen.render(all);
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
      return std::nullopt;
    }
  };
  if (auto prompt = attempt()) return *std::move(prompt);
  for (const jinja::Value& spelling : other_spellings(messages)) {
    all.back().second = spelling;
    if (auto prompt = attempt()) return *std::move(prompt);
  }
  std::rethrow_exception(first_error);
}

bool ProbedTemplate::takes_system_message() const {
  return shows(probe(turns_probe(R"("Rule-4")")), "Rule-4") ||
         !shows(probe(turns_probe("")), "Turn-5");
}

bool ProbedTemplate::joins_parts(std::string_view role) const {
  std::string_view prompt;
  if (role == "system") prompt = probe(turns_probe(kTwoParts));
  if (role == "user") prompt = probe('[' + probe_message(role, kTwoParts) + ']');
  if (role == "assistant") prompt = probe(turns_probe("", kTwoParts));
  if (role == "tool") prompt = probe(call_probe(kShortId, kTwoParts));
  return shows(prompt, R"(Part\1)") && shows(prompt, R"(Part\2)");
}

bool ProbedTemplate::needs_short_call_ids() const {
  return !tool_sample().empty() && probe(call_probe("call_0123456789abcdef", kOutcome)).empty();
}

bool ProbedTemplate::needs_alternating_roles() const {
  return probe(fmt::format("[{0},{0}]", probe_message("user"))).empty() &&
         !probe(turns_probe("")).empty();
}

bool ProbedTemplate::needs_single_calls() const {
  const std::string_view prompt = probe(std::string(kTwoCalls));
  return prompt.empty() ? !tool_sample().empty()
                        : shows(prompt, "first_1") && !shows(prompt, "second_2");
}

bool ProbedTemplate::takes_effort(std::string_view level) const {
  const std::string_view prompt = probe(effort_probe(quote(level)));
  // One that prints any word, as gpt-oss's does, does not tell which of them its model has learnt.
  const bool is_unchecked =
      shows(prompt, level) && shows(probe(effort_probe(R"("Effort-8")")), "Effort-8");
  return is_unchecked ? level == "low" || level == "medium" || level == "high" : !prompt.empty();
}

bool ProbedTemplate::takes_numeric_effort() const {
  return probe(effort_probe("0.25")) != probe(effort_probe("0.75")) ||
         probe(effort_probe("25")) != probe(effort_probe("75"));
}

bool ProbedTemplate::shows_tools() const { return shows(tool_sample(), "Described here."); }

bool ProbedTemplate::takes_tools_in_system_message() const {
  return shows(probe(turns_probe(R"("Rule-4", "tools": "Tools-6")")), "Tools-6");
}

bool ProbedTemplate::refuses_reasoning_beside_content() const {
  constexpr std::string_view kBoth = R"("content": "Answer", "reasoning_content": "Thought",)";
  return !tool_sample().empty() && probe(call_probe(kShortId, kOutcome, kBoth)).empty();
}

std::string_view ProbedTemplate::reasoning_sample() const {
  return probe(R"([{"role": "user", "content": "Question"},
    {"role": "assistant", "reasoning_content": "Thought", "content": "Answer"}])");
}

std::string_view ProbedTemplate::turn_markers() const {
  const std::string_view prompt = probe(turns_probe(takes_system_message() ? R"("Rule-4")" : ""));
  return prompt.empty() ? source_.text : prompt;
}

std::string_view ProbedTemplate::result_markers() const {
  const std::string_view prompt = tool_sample();
  const std::size_t result = prompt.find(kOutcome.substr(1, kOutcome.size() - 2));
  if (result == std::string_view::npos) return {};
  return prompt.substr(std::min(prompt.find_last_of("<[", result), result));
}

std::string_view ProbedTemplate::tool_sample() const {
  return probe(call_probe(kShortId, kOutcome));
}

const jinja::Template& ProbedTemplate::parsed() const {
  const std::lock_guard lock(mutex_);
  if (parsed_) return *parsed_;
  jinja::Template checked(source_.text, source_.origin);
  // llama.cpp takes a name such as "chatml" for a format that it has built in.
  if (!shows(source_.text, "{{") && !shows(source_.text, "{%")) {
    fail(
        "{}: {} is no Jinja template, and would leave out every message; put the model's own "
        "template in its place",
        source_.origin, quote(source_.text));
  }
  return parsed_.emplace(std::move(checked));
}

std::string_view ProbedTemplate::probe(const std::string& request) const {
  std::unique_lock lock(mutex_);
  if (const auto known = probes_.find(request); known != probes_.end()) return known->second;
  lock.unlock();

  const Conversation conversation{std::string_view(request)};
  std::string prompt;
  try {
    prompt = render(conversation.messages, conversation.variables_at(conversation.reasoning_effort))
                 .bytes();
  } catch (const Error&) {
    prompt.clear();
  }
  lock.lock();
  return probes_.try_emplace(request, std::move(prompt)).first->second;
}

}  // namespace wick
