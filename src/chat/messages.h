#pragma once

#include <vector>

#include "text/jinja/value.h"

// Ways to rewrite the messages of a Conversation, for templates that do not take them as they are.
namespace wick {

/// Clients leave out the content of a tool call and send its arguments as a string. Most templates
/// need the arguments as a dict, but not all, and some need an empty content.
jinja::Value usual_spelling(const jinja::List& messages);
std::vector<jinja::Value> other_spellings(const jinja::List& messages);

/// With a dict for the arguments of each call, where they are a JSON object.
jinja::Value with_parsed_arguments(const jinja::Value& message);
/// Without the wrapper that it has in OpenAI's API.
jinja::Value function_of(const jinja::Value& call_or_tool);

/// With the assistant's reasoning as the first paragraph of its content.
jinja::Value with_reasoning_in_content(const jinja::Value& message);

/// With one string for its text parts, and a newline between them.
jinja::Value with_joined_parts(const jinja::Value& message);

/// Whether its role is system or developer.
bool is_instruction(const jinja::Value& message);
bool starts_with_system(const jinja::List& messages);
/// The instructions at the start become one system message. To move a later one there would change
/// the whole prompt and miss the cache, so it stays in its place, tagged, in a user's or tool's
/// turn.
jinja::List with_one_system_message(const jinja::List& messages);
/// The same, but the text of that message starts the first turn, which is the user's.
jinja::List without_system_messages(const jinja::List& messages);

/// With each call as JSON in the assistant's text, and each run of results as a turn of the user's.
jinja::List with_tools_as_text(const jinja::List& messages);

/// With the user and the assistant taking turns, where calls and results do not count. Neighbours
/// of one role become one message, the user's text after a result joins that, tagged, and a turn
/// that is still missing is empty. No message changes the turns before its own, so the cache holds.
jinja::List with_alternating_roles(const jinja::List& messages);

/// With a message for each call, and its result right after it.
jinja::List with_single_calls(const jinja::List& messages);

/// With ids as Kimi K2 writes them: "functions.NAME:N" for the conversation's Nth call, from 0.
jinja::List with_naming_call_ids(jinja::List messages);
/// With ids of kCallIdLength. Equal ids stay equal, from one request to the next too.
jinja::Value with_short_call_ids(const jinja::Value& message);

}  // namespace wick
