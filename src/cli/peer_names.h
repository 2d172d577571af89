#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace wick::cli {

/// A command or flag of llama.cpp, vLLM or Ollama that wick has under another name, or needs not.
struct PeerName {
  std::string_view name;
  /// Empty if wick needs none.
  std::string_view own_name;
  /// What else there is to know, or why none is needed.
  std::string_view note = {};

  std::string advice() const;
};

std::optional<PeerName> find_peer_name(std::string_view name);

}  // namespace wick::cli
