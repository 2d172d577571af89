#pragma once

#include <string>
#include <string_view>
#include <vector>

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

/// Several, if it depends on the command: the first that suits it holds.
std::vector<PeerName> find_peer_names(std::string_view name);

}  // namespace wick::cli
