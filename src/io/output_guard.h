#pragma once

#include <filesystem>
#include <string_view>

#include "formats/npy_header.h"
#include "io/model_source.h"

// A slip in the name of a command's output must cost neither a long wait nor a file.
namespace wick {

struct OutputKind {
  /// For messages.
  std::string_view name;
  /// Both are empty for text.
  std::string_view extension = {};
  std::string_view magic = {};
};

inline constexpr OutputKind kTextOutput{"text"};
inline constexpr OutputKind kPngOutput{"PNG", ".png", "\x89PNG"};
inline constexpr OutputKind kNpyOutput{"an array of NumPy's", ".npy", npy::kMagic};
inline constexpr OutputKind kGgufOutput{"GGUF", ".gguf", gguf::kMagic};

/// Throws if nothing can be written there, or if that would replace a file of another kind.
void check_output(const std::filesystem::path& output, const OutputKind& kind);

/// Throws if `output` is `input` under any name. `what` says what that is, as in "the recording".
void check_spares(const std::filesystem::path& output, const std::filesystem::path& input,
                  std::string_view what);
/// The same for the files of a model that have been asked for so far.
void check_spares(const std::filesystem::path& output, const ModelSource& model);

/// `path`, or if that is taken, the first of NAME-1.EXTENSION, NAME-2.EXTENSION... that is not.
std::filesystem::path unused_path(const std::filesystem::path& path);

bool is_standard_output(const std::filesystem::path& path);

}  // namespace wick
