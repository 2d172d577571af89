#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "formats/json.h"
#include "wick/error.h"
#include "wick/generator.h"

// What a request asks of its reply, in no API's words. Each `path` is where the API has the thing.
namespace wick {

inline constexpr std::size_t kMaxTools = 512;

/// A fault in one part of a request.
struct ChatError : Error {
  ChatError(const std::string& message, std::string faulty_path, bool unsupported = false)
      : Error(message), path(std::move(faulty_path)), is_unsupported(unsupported) {}

  std::string path;
  /// Whether another model might have taken it.
  bool is_unsupported;
};

struct CallableTool {
  std::string name;
  /// From `arguments_schema`.
  OrderedJson parameters;
  std::string path;
  bool strict = false;
};

/// A tool's parameters, which may be empty, as the schema of an object.
OrderedJson arguments_schema(OrderedJson parameters);

struct ContentSchema {
  OrderedJson json;
  std::string path;
  bool strict = false;
};

struct ReplyRules {
  /// The library's own. Throws for options that are faulty.
  static ReplyRules from(const GenerateOptions& options);

  /// Whether the whole answer is held to JSON.
  bool is_structured() const { return must_call || content_schema; }

  /// Those that the reply may call.
  std::vector<CallableTool> tools;
  /// Those that the conversation may know of, but that the client has ruled out.
  std::set<std::string> barred_tools;
  bool must_call = false;
  bool parallel_calls = true;
  std::optional<ContentSchema> content_schema;
  /// After so many tokens of reasoning, the model is made to answer.
  std::optional<std::int64_t> reasoning_budget;
};

}  // namespace wick
