#pragma once

#include <string>
#include <string_view>

namespace wick::hub {

/// A place in a repository. All but `repo` may be empty.
struct Location {
  /// Satisfies is_repo_id.
  std::string repo;
  std::string revision = {};
  /// With a slash at its end.
  std::string folder = {};
  /// In that folder.
  std::string file = {};
  /// Picks a GGUF file.
  std::string tag = {};
};

/// Whether a model's name is a URL. One without a scheme yields to a path that exists.
bool is_url(std::string_view name);

/// From the address of a repository, or of a folder or a file in it: on the hub's site, at the
/// endpoint, or as hf://. Whichever it is, the files will come from the endpoint.
Location parse_url(std::string_view url);

}  // namespace wick::hub
