#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"
#include "wick/tokenizer.h"

namespace wick {

/// How a call's arguments are written. Whatever this says, a JSON object may take their place.
struct ArgumentSyntax {
  /// Whether they come one by one, and not as an object.
  bool is_itemized() const { return !after_key.empty(); }
  /// Whether a value is plain text, so that only the tool's schema tells its type.
  bool is_untyped() const { return !after_value.empty(); }

  std::string_view before_key, after_key;
  /// Anything may stand between `after_key` and this.
  std::string_view before_value;
  std::string_view after_value;
  /// What may stand at each end of a value without being part of it.
  std::string_view padding;
  /// Encloses a string that has no escapes. With it, keys need no quotes.
  std::string_view verbatim_quote;
};

/// How a model writes tool calls: its parser, its grammar and its detection all follow from this.
/// The parts are in the order of the text, and a reply may space them in any way.
struct CallSyntax {
  /// Whether the name and the arguments are members of one JSON object, which may then be spelt in
  /// any way.
  bool is_object() const { return before_name.starts_with('{'); }
  /// Whether a call that starts the reply or follows another needs no marker.
  bool is_bare() const { return is_object() && close.empty(); }

  /// A reply of one call. The arguments are the form's value, so they are JSON in every syntax, and
  /// their schema's references keep their root.
  grammar::ReplyForm form(std::string_view name, const OrderedJson& parameters) const;
  /// The same from `before_name` on. It leaves a list open for more calls.
  grammar::ReplyForm inner_form(std::string_view name, const OrderedJson& parameters) const;
  /// What may be special tokens.
  std::vector<std::string_view> markers() const;

  /// Starts the message that holds a call, where a reply is several messages.
  std::string_view header;
  /// Its first character must not occur in it again.
  std::string_view open;
  std::string_view before_calls;

  std::string_view before_name, after_name;
  /// If there is one, anything may stand in place of `after_name`.
  std::string_view before_arguments;
  ArgumentSyntax arguments;
  std::string_view after_arguments;

  std::string_view close;
  /// Whether `open` and `close` may enclose several calls.
  bool is_list = false;
  /// What models also leave out. A call without `open` counts only if it names a tool.
  bool may_lack_open = false, may_lack_before_name = false;
  /// Whether templates print a past call's id in place of its name.
  bool is_named_by_id = false;
  /// A token that may end a call in place of the end of the turn.
  std::string_view end_token;

  /// What a template of this syntax prints in its ProbedTemplate::tool_sample, besides any marker.
  std::string_view sign;
  /// Whether a token for `open` is enough to tell, for templates that print no calls.
  bool is_known_by_token = false;
};

/// Goes by how a template prints a made-up conversation, since its source may mention a marker and
/// yet use it in another way. Null if the syntax is unknown.
const CallSyntax* find_call_syntax(std::string_view tool_sample, const Tokenizer& tokenizer);

/// What is left of `expected` after `written`, whatever their spacing. Nothing if they differ.
std::optional<std::string_view> rest_after(std::string_view written, std::string_view expected);

}  // namespace wick
