#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "text/chat_settings.h"
#include "text/jinja/template.h"

namespace wick {

/// One of a model's templates, and what made-up conversations show of its ways. Its source would
/// not tell: it may mention a thing and yet use it in another way. It is parsed, and each question
/// is answered, when that is first needed. Any number of threads may use one at once.
class ProbedTemplate {
 public:
  ProbedTemplate(TemplateSource source, const NamedTokens& tokens);

  /// Tries each spelling of the messages. Of two variables with one name, the later counts.
  jinja::TracedText render(const jinja::List& messages, const jinja::Entries& variables) const;

  /// False if it refuses a system message at the start, or drops it.
  bool takes_system_message() const;
  /// Whether it prints the text of every part of a message in this role, and no more.
  bool joins_parts(std::string_view role) const;
  bool needs_short_call_ids() const;
  bool needs_alternating_roles() const;
  /// Whether it refuses a second call in a message, or drops it.
  bool needs_single_calls() const;
  bool takes_effort(std::string_view level) const;
  bool takes_numeric_effort() const;
  /// Whether the model learns of the tools in the variable `tools`.
  bool shows_tools() const;
  /// Whether it prints a system message's field `tools`, which is a string.
  bool takes_tools_in_system_message() const;
  /// Whether a message with calls may have only one of the two.
  bool refuses_reasoning_beside_content() const;

  /// A text that has the markers with which it starts and ends turns.
  std::string_view turn_markers() const;
  /// A text that has those around a tool's result.
  std::string_view result_markers() const;
  /// Its prompt for an answer with reasoning.
  std::string_view reasoning_sample() const;
  /// Its prompt for a tool `probe` that is "Described here.", a call of that with the argument
  /// `key`, and the result. Empty if it refuses.
  std::string_view tool_sample() const;

 private:
  const jinja::Template& parsed() const;
  /// The prompt for a request in JSON. Empty if the template refuses.
  std::string_view probe(const std::string& request) const;

  TemplateSource source_;
  jinja::Entries tokens_;
  mutable std::mutex mutex_;
  mutable std::optional<jinja::Template> parsed_;
  mutable std::map<std::string, std::string> probes_;
};

}  // namespace wick
