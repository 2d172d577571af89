#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "server/generation/chat_request.h"

// The fields that chats and responses have alike, except that chats nest each object's details
// under the name of its type.
namespace wick::server::openai {

enum class Nesting : std::uint8_t { by_type, flat };

/// `name_of` reads the name from the details of a function.
void read_tool_choice(const Field& choice, Nesting nesting,
                      const std::function<std::string(const Field&)>& name_of,
                      ChatRequest& request);

std::optional<ContentSchema> read_content_format(const Field& format, Nesting nesting);

}  // namespace wick::server::openai
