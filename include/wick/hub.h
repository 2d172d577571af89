#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "wick/export.h"

namespace wick {

/// How a model that is named by its Hugging Face id is fetched. A local path ignores all this.
struct HubOptions {
  /// A branch, tag or commit.
  std::string revision = "main";
  /// Called while a file downloads, with the bytes it has and the bytes it needs. Calls may come
  /// on a thread that wick started, but one at a time, and only while the model is being opened.
  std::function<void(std::string_view file, std::int64_t done, std::int64_t total)> on_progress;
};

/// Brings a model's configs, tokenizer and one form of its weights into the hub's cache, and gives
/// their folder, or the weight file if it is a GGUF file or was named. `model` is whatever a
/// Generator takes. What is local or cached already is only found.
WICK_API std::filesystem::path download(std::string_view model, const HubOptions& options = {});

}  // namespace wick
