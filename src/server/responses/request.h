#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "server/generation/chat_request.h"
#include "server/responses/store.h"

namespace wick::server::responses {

/// Each of its functions repeats it.
inline constexpr std::size_t kMaxNamespaceBytes = 256;

/// A request to /v1/responses.
struct ResponseRequest : ChatRequest {
  /// Throws a 400 for anything faulty or not supported.
  ResponseRequest(Body body, const RequestRules& rules, Store& store, std::string sender);

  /// The credentials of its client.
  std::string owner;
  bool is_stored = true;
  /// As in StoredResponse.
  std::string history;
  /// The JSON members with which a response repeats its request.
  std::string settings;
  /// From what the model calls a function of a namespace to the JSON members that name it.
  std::map<std::string, std::string> function_names;

 private:
  void read_tools(const Field& list);
  void read_function(const Field& space, const Field& function);
};

}  // namespace wick::server::responses
