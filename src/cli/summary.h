#pragma once

#include "cli/console.h"
#include "core/fail.h"
#include "io/output_guard.h"

namespace wick::cli {

/// Prints a line about what was written to `output`, on stderr if that went to stdout.
inline void print_summary(const std::filesystem::path& output, std::string_view line) {
  is_standard_output(output) ? report(line) : print(fmt::format("{}\n", line));
}

}  // namespace wick::cli
