#pragma once

#include <optional>
#include <string_view>

namespace wick::cli {

/// A flag of llama.cpp, vLLM or Ollama that wick has under another name.
struct PeerFlag {
  std::string_view name;
  std::string_view own_name;
  /// What else there is to know, if its value differs too.
  std::string_view note = {};
};

std::optional<PeerFlag> find_peer_flag(std::string_view name);

}  // namespace wick::cli
