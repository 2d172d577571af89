#pragma once

#include <functional>
#include <stdexcept>

namespace wick::cli {

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What the command line asks for, not yet begun. Throws a UsageError.
std::function<void()> parse_arguments(int argc, const char* const* argv);

}  // namespace wick::cli
