#include "server/generation_metrics.h"

namespace wick::server {

void watch_generation(Metrics& metrics, GenerationService& service, const std::string& labels) {
  using Stats = GenerationService::Stats;
  const auto watch = [&](Metrics::Kind kind) {
    return [&, kind](const std::string& name, std::int64_t Stats::* figure, std::string_view help) {
      metrics.watch(
          name, help, kind, [&service, figure] { return service.stats().*figure; }, labels);
    };
  };
  const auto gauge = watch(Metrics::Kind::gauge);
  gauge("wick_replies_running", &Stats::running, "Replies that are being made");
  gauge("wick_replies_waiting", &Stats::waiting, "Replies that wait for a slot or for pages");
  gauge("wick_kv_pages", &Stats::pages, "Pages in the KV cache");
  gauge("wick_kv_pages_free", &Stats::free_pages, "Pages that no reply holds");

  const auto total = watch(Metrics::Kind::counter);
  total("wick_steps_total", &Stats::steps, "Forward passes");
  total("wick_preemptions_total", &Stats::preemptions, "Replies that had to give up their pages");
  total("wick_prompt_tokens_total", &Stats::prompt_tokens, "Tokens in prompts");
  total("wick_cached_tokens_total", &Stats::cached_tokens, "Prompt tokens found in the cache");
  total("wick_generated_tokens_total", &Stats::generated_tokens, "New tokens");
  total("wick_drafted_tokens_total", &Stats::drafted_tokens, "Drafts of speculative decoding");
  total("wick_accepted_tokens_total", &Stats::accepted_tokens, "Drafts that were right");
  total("wick_replies_finished_total", &Stats::finished_jobs, "Replies that came to their end");
  total("wick_replies_cancelled_total", &Stats::cancelled_jobs, "Replies whose client left");
  total("wick_replies_failed_total", &Stats::failed_jobs, "Replies that failed");

  Histogram& first = metrics.histogram("wick_time_to_first_token_seconds",
                                       "From a reply's submission to its first token",
                                       Histogram::durations(), labels);
  Histogram& later =
      metrics.histogram("wick_time_between_tokens_seconds", "From one token to the next",
                        Histogram::durations(), labels);
  service.on_latency([&first, &later](double seconds, bool is_first) {
    (is_first ? first : later).observe(seconds);
  });
}

}  // namespace wick::server
