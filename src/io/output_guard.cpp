#include "io/output_guard.h"

#include <algorithm>

#include "core/fail.h"
#include "core/files.h"
#include "io/ascii.h"

namespace wick {
namespace {

namespace fs = std::filesystem;

/// In whatever encoding extends ASCII. Every binary format soon has a control character.
bool looks_like_text(std::string_view bytes) {
  return std::ranges::none_of(
      bytes, [](unsigned char byte) { return byte < ' ' && (byte < '\t' || byte > '\r'); });
}

bool holds_kind(const fs::path& file, const OutputKind& kind) {
  constexpr std::int64_t kJudgedBytes = 64 << 10;
  const std::string start = read_file_start(file, kJudgedBytes);
  if (kind.magic.empty() || start.empty()) return looks_like_text(start);
  // Text under such a name only stands in for the file, as a Git LFS pointer or an error page does.
  return start.starts_with(kind.magic) ||
         (looks_like_text(start) &&
          ascii::lower(link_target(file).extension().string()) == kind.extension);
}

}  // namespace

void check_output(const fs::path& output, const OutputKind& kind) {
  if (is_stream(output)) {
    if (os::descriptor_named(link_target(output)) && fs::exists(output)) return;
    if (const std::error_code denial = os::write_denial(output)) fail_file(output, "write", denial);
    return;
  }
  std::error_code error;
  if (fs::is_regular_file(output, error) && !holds_kind(output, kind)) {
    fail("{}: this file exists and is not {}; remove it, or choose another name", output,
         kind.name);
  }
  if (const fs::path folder = link_target(output).parent_path();
      !fs::exists(folder / ".", error) && !error) {
    fail("{}: cannot create: there is no such folder as {}", output, folder);
  }
  const AtomicFile trial(output);
}

void check_spares(const fs::path& output, const fs::path& input, std::string_view what) {
  if (std::error_code ignored;
      fs::is_regular_file(output, ignored) && fs::equivalent(output, input, ignored)) {
    fail("{}: this would replace {}; choose another name", output, what);
  }
}

void check_spares(const fs::path& output, const ModelSource& model) {
  for (const fs::path& file : model.files_found()) {
    check_spares(output, file, "a file of the model that is being read");
  }
}

fs::path unused_path(const fs::path& path) {
  fs::path candidate = path;
  std::error_code ignored;
  for (int number = 1; fs::exists(fs::symlink_status(candidate, ignored)); ++number) {
    candidate.replace_filename(
        fmt::format("{}-{}{}", path.stem().string(), number, path.extension().string()));
  }
  return candidate;
}

bool is_standard_output(const fs::path& path) {
  return os::descriptor_named(link_target(path)) == 1;
}

}  // namespace wick
