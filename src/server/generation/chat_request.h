#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

#include "chat/reply_plan.h"
#include "server/generation/history.h"
#include "server/generation/reply_options.h"
#include "server/generation/served_model.h"

namespace wick::server {

inline constexpr std::size_t kMaxMessages = 16384;
/// Content parts, or replayed calls, in one message.
inline constexpr std::size_t kMaxMessageItems = 16384;
inline constexpr std::size_t kMaxTemplateVariables = 256;
/// Of the schemas that are enforced, times `n`, since each choice follows them on its own.
inline constexpr std::size_t kMaxSchemaBytes = std::size_t{4} << 20;
/// What the smallest schema counts as.
inline constexpr std::size_t kLeastSchemaBytes = 1024;

/// What each API's reader makes of a chat. All of its functions refuse with a 400.
struct ChatRequest : ReplyRules {
  /// Reads the fields that have one name in every API.
  ChatRequest(Body& body, const RequestRules& rules);

  /// `shown` is what the template gets, with the name that calls use.
  void add_tool(OrderedJson shown, const Field& name, const Field& parameters, const Field& strict);

  /// For an API whose clients send instructions in mid-conversation. Those stay in their place,
  /// also under a template that would move them to the start.
  void set_messages(std::string_view instructions, const History& history);

  // These apply a `tool_choice`, once the tools have been added.
  void forbid_calls();
  void allow_only(const std::set<std::string>& names);
  void require_call(const Field& choice);
  void require_call(const Field& choice, std::string_view name);

  /// For what shows only once all of the body has been read.
  void check(const Body& body) const;

  ChatPrompt prompt(const ServedModel& model) const;
  /// Also refuses a prompt that leaves no room for a reply.
  ReplyPlan plan(const ServedModel& model, const ChatPrompt& rendered) const;

  ReplyOptions options;
  /// What a Conversation is made from.
  OrderedJson conversation = OrderedJson::object();
  /// Where the API has the messages.
  std::string messages_path = "messages";
  bool keeps_instructions_in_place = false;
};

/// A tool as templates expect it, from an API that spells it otherwise.
OrderedJson shown_tool(std::string_view name, const Field& description, const Field& parameters);

}  // namespace wick::server
