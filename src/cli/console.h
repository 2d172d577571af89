#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

// Results go to stdout, and everything else to stderr. Much of either comes from models and files,
// so a terminal is shown control characters rather than given them. Pipes and files get the bytes.
namespace wick::cli {

/// The reader of stdout has had enough, as `head` does. That is no failure.
class OutputClosed : public std::exception {};

/// Writes to stdout at once. Throws OutputClosed, or an Error if the text could not be written.
void print(std::string_view text);
void print_json(const nlohmann::ordered_json& result);

/// Writes one line to stderr.
void report(std::string_view line);

/// Streams text that is no result to stderr, faintly on a terminal.
void report_aside(std::string_view text);
/// Sets what follows apart from such text, if there was any.
void end_aside();

/// Prints a line about what was written to `output`, on stderr if that went to stdout.
void print_summary(const std::filesystem::path& output, std::string_view line);

struct Progress {
  /// What is being done to the file, such as "downloading".
  std::string_view action;
  std::string_view file;
  std::int64_t done = 0;
  /// 0 if it is not known.
  std::int64_t total = 0;
  /// What is counted, unless it is bytes.
  std::string_view unit;
};

/// Shows progress on stderr: as a bar on a terminal, else as a line now and then.
void report_progress(const Progress& progress);

}  // namespace wick::cli
