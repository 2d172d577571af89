#include <new>

#include "cli/arguments.h"
#include "cli/console.h"
#include "cli/process.h"
#include "core/fail.h"

namespace {

enum ExitStatus { kSuccess = 0, kFailure = 1, kWrongUsage = 2 };

int exit_with(ExitStatus status, std::string_view message) {
  wick::cli::report(fmt::format("error: {}", message));
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  wick::cli::prepare_process();
  try {
    wick::set_warning_handler(
        [](std::string_view message) { wick::cli::report(fmt::format("warning: {}", message)); });
    wick::cli::parse_arguments(argc, argv)();
    return kSuccess;
  } catch (const wick::cli::OutputClosed&) {
    return kSuccess;
  } catch (const wick::cli::UsageError& error) {
    return exit_with(kWrongUsage, error.what());
  } catch (const std::bad_alloc&) {
    return exit_with(kFailure, "out of memory; free some, or use a smaller model or --context");
  } catch (const std::exception& error) {
    return exit_with(kFailure, error.what());
  }
}
