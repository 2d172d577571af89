#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace wick {

/// How a model that is named by its Hugging Face id is fetched. A local path ignores all this.
struct HubOptions {
  /// A branch, tag or commit.
  std::string revision = "main";
  /// Called while a file downloads, with the bytes it has and the bytes it needs. Calls may come
  /// on a thread that wick started, but one at a time, and only while the model is being opened.
  std::function<void(std::string_view file, std::int64_t done, std::int64_t total)> on_progress;
};

}  // namespace wick
