#include "cli/reply.h"

#include <nlohmann/json.hpp>

#include "cli/console.h"
#include "cli/values.h"
#include "core/fail.h"

namespace wick::cli {
namespace {

double per_second(std::int64_t tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

void show_event(const ReplyEvent& event) {
  if (event.kind == ReplyEvent::Kind::reasoning) return report_aside(event.text);
  end_aside();
  print(event.text);
}

}  // namespace

Flag add_effort_flag(Flags flags, GenerateOptions& options) {
  return flags.parsed("--reasoning-effort", "LEVEL", options.reasoning_effort, parse_nonempty,
                      "none, low, medium or high, for a model that reasons");
}

GenerateOptions with_streaming(GenerateOptions options, bool json) {
  if (!json) options.on_event = show_event;
  return options;
}

void finish_reply(const Completion& completion, bool json) {
  const std::int64_t new_tokens = std::ssize(completion.tokens);
  const double prefill_ms = completion.prefill_seconds * 1000;
  const double prefill_rate =
      per_second(completion.prompt_tokens - completion.cached_tokens, completion.prefill_seconds);
  // The first token belongs to the prefill.
  const double decode_rate = per_second(new_tokens - 1, completion.decode_seconds);

  if (json) {
    print_json({{"text", completion.text},
                {"content", completion.content},
                {"reasoning", completion.reasoning},
                {"tokens", completion.tokens},
                {"logprobs", completion.logprobs},
                {"prompt_tokens", completion.prompt_tokens},
                {"cached_tokens", completion.cached_tokens},
                {"drafted_tokens", completion.drafted_tokens},
                {"accepted_tokens", completion.accepted_tokens},
                {"finish_reason", to_string(completion.finish_reason)},
                {"timings",
                 {{"prefill_ms", prefill_ms},
                  {"prefill_tokens_per_s", prefill_rate},
                  {"decode_ms", completion.decode_seconds * 1000},
                  {"decode_tokens_per_s", decode_rate}}}});
  } else {
    print("\n");
  }
  const std::string cached =
      completion.cached_tokens > 0 ? fmt::format(" ({} cached)", completion.cached_tokens) : "";
  const std::string rate = new_tokens > 1 ? fmt::format(" at {:.1f} tokens/s", decode_rate) : "";
  const auto tokens = [](std::int64_t n) {
    return fmt::format("{} token{}", n, n == 1 ? "" : "s");
  };
  report(fmt::format("[prompt: {}{} in {:.0f} ms; reply: {}{}; {}]",
                     tokens(completion.prompt_tokens), cached, prefill_ms, tokens(new_tokens), rate,
                     to_string(completion.finish_reason)));
}

}  // namespace wick::cli
