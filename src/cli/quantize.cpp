#include "tasks/quantize/quantize.h"

#include <atomic>
#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/inputs.h"
#include "cli/shared_flags.h"
#include "core/fail.h"
#include "tasks/quantization.h"

namespace wick::cli {
namespace {

std::atomic<int> deferred_signal = 0;

void defer(int signal) {
  std::signal(signal, SIG_DFL);
  deferred_signal = signal;
}

/// Makes a signal that would end the process wait, unless it comes twice.
void defer_signals() {
#ifdef _WIN32
  constexpr int kHangUp = SIGBREAK;
#else
  constexpr int kHangUp = SIGHUP;
#endif
  for (const int signal : {SIGINT, SIGTERM, kHangUp}) {
    if (std::signal(signal, defer) == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }
}

std::string parse_gguf_type(std::string_view text) {
  return std::string(Quantization::named_in_gguf(text).name);
}

/// A signal takes effect between two tensors, once the unfinished file is removed.
QuantizeResult write_model(const QuantizeCommand& command) {
  const std::string file = std::filesystem::path(command.output).filename().string();
  const auto on_progress = [&](std::int64_t done, std::int64_t total) {
    if (deferred_signal != 0) fail("interrupted");
    if (done == 0) defer_signals();
    report_progress({"writing", file, done, total});
  };
  try {
    return quantize_model(command.model.name, command.output,
                          {.hub = hub_options(command.model),
                           .type = command.model.quantization,
                           .adapter = command.model.adapter,
                           .split_size = command.split_size,
                           .on_progress = on_progress});
  } catch (const Error&) {
    if (deferred_signal != 0) {
      report("interrupted; nothing was written");
      std::raise(deferred_signal);
    }
    throw;
  }
}

}  // namespace

void add_flags(Syntax& syntax, QuantizeCommand& command) {
  add_source_flags(syntax, command.model);
  add_adapter_flag(syntax, command.model);
  add_threads_flag(syntax.under("Model"), command.model);
  Flags flags = syntax.under("Output");
  flags
      .parsed("--type", "TYPE", command.model.quantization, parse_gguf_type,
              Quantization::names_in_gguf())
      .require();
  flags.parsed("-o,--output", "FILE", command.output, parse_nonempty, "The GGUF file to write")
      .require();
  flags.parsed("--split-size", "SIZE", command.split_size, parse_size,
               "Write parts of about this size at most, such as 48GB");
  ignore_device_flags(syntax, command.model);
  ignore_seed_flag(syntax);
}

void run(const QuantizeCommand& command) {
  set_num_threads(command.model.threads);
  const QuantizeResult result = write_model(command);
  const double bits =
      8 * static_cast<double>(result.bytes) / static_cast<double>(result.parameters);

  if (command.json) {
    nlohmann::ordered_json json = {{"type", command.model.quantization},
                                   {"parameters", result.parameters},
                                   {"bytes", result.bytes},
                                   {"bits_per_weight", bits}};
    for (const auto& [dtype, count] : result.tensors) {
      json["tensors"][std::string(to_string(dtype))] = count;
    }
    for (const auto& file : result.files) json["files"].push_back(file.string());
    return print_json(json);
  }
  std::string tensors;
  for (const auto& [dtype, count] : result.tensors) {
    tensors += fmt::format("{}{} {}", tensors.empty() ? "" : ", ", count, dtype);
  }
  const auto say = [&](std::string_view line) { print_summary(command.output, line); };
  for (const auto& file : result.files) say(fmt::format("wrote    {}", file));
  say(fmt::format("size     {}, {:.2f} bits per weight", format_bytes(result.bytes), bits));
  say(fmt::format("tensors  {}", tensors));
}

}  // namespace wick::cli
