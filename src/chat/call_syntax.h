#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"
#include "wick/tokenizer.h"

namespace wick {

/// How a model writes a tool call: `open`, `before_name`, the name, `after_name`, the arguments as
/// a JSON object, and `close`. Its parser, its grammar and its detection all follow from this.
struct CallSyntax {
  /// Whether the name and the arguments are members of one JSON object, which may then be spelt in
  /// any way.
  bool is_object() const { return before_name.starts_with('{'); }
  /// Whether a call that starts the reply or follows another needs no marker.
  bool is_bare() const { return is_object() && close.empty(); }

  /// What comes between `open` and the arguments.
  std::string head(std::string_view name) const;
  /// The name in such a text, whatever its spacing. Nothing if it has another form.
  std::optional<std::string> name_in(std::string_view text) const;
  /// A whole call, laid out as the chat templates print one. The arguments are the form's value, so
  /// that their schema's references keep their root.
  grammar::ReplyForm form(std::string_view name, const OrderedJson& parameters) const;

  /// The first character of `open` must not occur in it again.
  std::string_view open, close;
  std::string_view before_name, after_name;
  /// The white space within the two markers.
  std::string_view padding;
  /// A token that may end a call in place of the end of the turn.
  std::string_view end_token;
  /// What a template of this syntax prints in its ProbedTemplate::tool_sample, besides any marker.
  std::string_view sign;
};

inline constexpr CallSyntax kHermesCalls{.open = "<tool_call>",
                                         .close = "</tool_call>",
                                         .before_name = R"({"name": ")",
                                         .after_name = R"(", "arguments": )",
                                         .padding = "\n",
                                         .sign = R"("arguments")"};

inline constexpr CallSyntax kLlamaCalls{.open = "<|python_tag|>",
                                        .before_name = R"({"name": ")",
                                        .after_name = R"(", "parameters": )",
                                        .end_token = "<|eom_id|>",
                                        .sign = R"({"name": "probe", "parameters": {"key")"};

/// Goes by how a template prints a made-up conversation, since its source may mention a marker and
/// yet use it in another way. Null if the model is not shown tools, or has an unknown syntax.
const CallSyntax* find_call_syntax(std::string_view tool_sample, const Tokenizer& tokenizer);

/// What is left of `expected` after `written`, whatever their spacing. Nothing if they differ.
std::optional<std::string_view> rest_after(std::string_view written, std::string_view expected);

}  // namespace wick
