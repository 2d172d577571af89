#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace wick::server::tei {

/// TEI's flags, with its defaults.
struct Settings {
  std::string model_id;
  std::optional<std::string> revision;
  std::string served_model_name;
  std::int64_t max_concurrent_requests = 512;
  std::int64_t max_batch_tokens = 16384;
  std::optional<std::int64_t> max_batch_requests;
  std::int64_t max_client_batch_size = 32;
  /// The same for the routes of OpenAI and Cohere, whose clients send far more at once.
  std::int64_t max_bulk_inputs = 2048;
  bool auto_truncate = true;
  /// At most one of these is given.
  std::optional<std::string> default_prompt;
  std::optional<std::string> default_prompt_name;
};

}  // namespace wick::server::tei
