#include "tasks/generate/generation_service.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "core/fail.h"
#include "tasks/generate/reply_text.h"

namespace wick {
namespace {

/// Kept prefixes come to fill the cache, and on the host the free memory is not wick's alone.
constexpr std::int64_t kUsualHostCache = std::int64_t{2} << 30;
/// For the requests and answers that the process holds meanwhile.
constexpr std::int64_t kHostHeadroom = std::int64_t{1} << 30;
constexpr std::int64_t kUsualSlots = 256;

EngineOptions serving_options(const GeneratorLoader& loader, const Weights& weights,
                              const GenerationService::Options& service) {
  EngineOptions options = EngineOptions::from(loader.options(), weights.device());
  options.reuse = EngineOptions::Reuse::all;
  if (weights.device().is_cpu()) {
    options.usual_kv_memory = kUsualHostCache;
    options.headroom = kHostHeadroom;
  }
  const Footprint footprint = Footprint::of(loader.config().build, weights);
  const std::int64_t memory = memory_before(weights);
  options.slots = std::min(kUsualSlots, service.max_jobs);
  options.slots = service.slots > 0 ? service.slots : affordable_slots(footprint, options, memory);
  options.chunk =
      service.step_tokens > 0 ? service.step_tokens : affordable_chunk(footprint, options, memory);
  return options;
}

}  // namespace

struct GenerationService::Impl {
  Impl(const GeneratorLoader& loader, const Weights& weights, const Options& options)
      : text(loader.text()),
        defaults(loader.defaults()),
        vocabulary(loader.config().vocabulary),
        max_jobs(options.max_jobs),
        limits(serving_options(loader, weights, options)),
        engine(loader.config().build, weights, limits),
        service(engine, max_jobs) {
    defaults.warn_of_unused();
    service.on_failure([](std::string_view message) {
      warn("a step failed, and with it every request: {}", message);
    });
    thread = std::thread([this] {
      service.serve_until([this] { return stopping.load(); });
      service.abandon("generate: the service has stopped");
    });
  }

  ~Impl() {
    stopping = true;
    service.wake();
    thread.join();
  }

  const TextFiles text;
  const GenerationConfig defaults;
  const std::int64_t vocabulary;
  const std::int64_t max_jobs;
  const EngineOptions limits;
  Engine engine;
  EngineService service;
  std::atomic<bool> stopping = false;
  std::thread thread;
};

GenerationService::GenerationService(GeneratorLoader& loader, const Options& options)
    : impl_(std::make_unique<Impl>(loader, loader.open_weights(), options)) {}

GenerationService::~GenerationService() = default;

const TextFiles& GenerationService::text() const { return impl_->text; }
const GenerationConfig& GenerationService::defaults() const { return impl_->defaults; }
std::int64_t GenerationService::context() const { return impl_->engine.plan().context; }
std::int64_t GenerationService::vocabulary() const { return impl_->vocabulary; }
DType GenerationService::dtype() const { return impl_->engine.footprint().cache.dtype; }
std::int64_t GenerationService::slots() const { return impl_->limits.slots; }
std::int64_t GenerationService::step_tokens() const { return impl_->limits.chunk; }

std::optional<GenerationService::Cancel> GenerationService::submit(std::vector<Job> jobs) {
  if (std::ssize(jobs) > impl_->max_jobs) {
    fail("generate: {} replies are more than the {} that may run and wait at once", jobs.size(),
         impl_->max_jobs);
  }
  std::vector<EngineService::Job> checked_jobs;
  for (Job& job : jobs) {
    Request request = checked(std::move(job.request), vocabulary(), context());
    const auto reply = std::make_shared<ReplyText>(
        text(), request.prompt,
        ReplyText::Options{std::move(job.stop), job.skip_special_tokens,
                           std::move(job.marker_tokens), job.reasoning});
    checked_jobs.push_back({std::move(request), std::move(job.on_delta),
                            [reply](Event& event) { return reply->add(event); }});
  }
  return impl_->service.submit(std::move(checked_jobs));
}

GenerationService::Stats GenerationService::stats() const { return impl_->service.stats(); }

void GenerationService::on_latency(std::function<void(double, bool)> observe) {
  impl_->service.on_latency(std::move(observe));
}

}  // namespace wick
