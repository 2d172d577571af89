#include "tasks/generate/generation_service.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "core/fail.h"
#include "engine/engine.h"
#include "tasks/generate/reply_text.h"
#include "tasks/generate/stopwatch.h"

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
  struct Task {
    /// Until the engine has it.
    Request request;
    std::int64_t prompt_tokens = 0;
    ReplyText text;
    std::function<bool(const Delta&)> on_delta;
    /// Shared by the jobs that were submitted together.
    std::shared_ptr<std::atomic<bool>> cancelled;
    /// Since it was submitted, and then since its last token.
    Stopwatch stopwatch;
    bool has_tokens = false;
  };
  using TaskPointer = std::shared_ptr<Task>;

  Impl(const GeneratorLoader& loader, const Weights& weights, const Options& options)
      : text(loader.text()),
        defaults(loader.defaults()),
        vocabulary(loader.config().vocabulary),
        max_jobs(options.max_jobs),
        limits(serving_options(loader, weights, options)),
        engine(loader.config().build, weights, limits) {
    defaults.warn_of_unused();
    publish();
    thread = std::thread([this] { serve(); });
  }

  ~Impl() {
    {
      const std::lock_guard lock(mutex);
      stopping = true;
    }
    has_news.notify_one();
    thread.join();
  }

  void serve() {
    while (take_arrivals()) {
      drop_cancelled();
      if (!engine.idle()) step();
      deliver();
    }
    fail_all("generate: the service has stopped");
    deliver();
  }

  /// Sleeps while there is nothing to do. Returns false once the service is to stop.
  bool take_arrivals() {
    std::unique_lock lock(mutex);
    has_news.wait(lock, [&] { return stopping || !arrivals.empty() || !engine.idle(); });
    const std::vector<TaskPointer> taken = std::exchange(arrivals, {});
    const bool goes_on = !stopping;
    lock.unlock();
    for (const TaskPointer& task : taken) {
      try {
        tasks.emplace(engine.submit(std::move(task->request)), task);
      } catch (const std::exception& error) {
        report_failure(task, error.what());
      }
    }
    return goes_on;
  }

  void drop_cancelled() {
    totals.cancelled_jobs += static_cast<std::int64_t>(std::erase_if(tasks, [&](const auto& entry) {
      const bool cancelled = *entry.second->cancelled;
      if (cancelled) engine.cancel(entry.first);
      return cancelled;
    }));
  }

  void step() {
    std::vector<Event> events;
    try {
      events = engine.step();
    } catch (const std::exception& error) {
      totals.healthy = false;
      warn("a step failed, and with it every request: {}", error.what());
      fail_all(error.what());
      return;
    }
    totals.healthy = true;
    ++totals.steps;
    for (Event& event : events) {
      const RequestId id = event.request;
      if (report(tasks.at(id), std::move(event))) drop(id);
    }
  }

  /// Returns false if the task had ended before.
  bool drop(RequestId id) {
    if (tasks.erase(id) == 0) return false;
    engine.cancel(id);  // It knows nothing of stop strings or listeners.
    return true;
  }

  /// Returns whether the task has ended.
  bool report(const TaskPointer& task, Event event) {
    std::string shown;
    try {
      if (!event.error.empty()) throw Error(event.error);
      shown = task->text.add(event);
    } catch (const std::exception& error) {
      report_failure(task, error.what());
      return true;
    }
    const bool is_first = !std::exchange(task->has_tokens, true);
    const double seconds = std::exchange(task->stopwatch, {}).seconds();
    if (observe_latency) observe_latency(seconds, is_first);
    if (is_first) {
      totals.prompt_tokens += task->prompt_tokens;
      totals.cached_tokens += event.cached_tokens;
    }
    ++totals.generated_tokens;
    const bool ends = event.finish.has_value();
    if (ends) ++totals.finished_jobs;
    outbox.emplace_back(task, Delta{std::move(event), std::move(shown)});
    return ends;
  }

  void report_failure(const TaskPointer& task, std::string_view message) {
    ++totals.failed_jobs;
    outbox.emplace_back(task, Delta{.event = {.error = std::string(message)}});
  }

  void fail_all(std::string_view message) {
    for (const auto& [id, task] : std::exchange(tasks, {})) report_failure(task, message);
  }

  void publish() {
    const Scheduler::Load load = engine.load();
    totals.running = load.running;
    totals.waiting = load.waiting;
    totals.preemptions = load.preemptions;
    totals.pages = totals.free_pages = 0;
    for (const PagePool& pool : engine.pools()) {
      totals.pages += pool.size();
      totals.free_pages += pool.available();
    }
    const std::lock_guard lock(mutex);
    published = totals;
  }

  void deliver() {
    publish();  // First, so that a client who has its answer finds its place free again.
    for (const auto& [task, delta] : std::exchange(outbox, {})) {
      std::int64_t* total = &totals.finished_jobs;
      try {
        if (task->on_delta(delta)) continue;
      } catch (const std::exception&) {
        total = &totals.cancelled_jobs;
      }
      if (!drop(delta.event.request)) continue;
      ++*total;
      publish();  // The thread may go to sleep next.
    }
  }

  const TextFiles text;
  const GenerationConfig defaults;
  const std::int64_t vocabulary;
  const std::int64_t max_jobs;
  const EngineOptions limits;
  std::function<void(double, bool)> observe_latency;

  // The service's thread alone changes these.
  Engine engine;
  std::map<RequestId, TaskPointer> tasks;
  std::vector<std::pair<TaskPointer, Delta>> outbox;
  Stats totals;

  mutable std::mutex mutex;
  std::condition_variable has_news;
  std::vector<TaskPointer> arrivals;
  std::int64_t submitted = 0;
  Stats published;
  bool stopping = false;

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
  const auto cancelled = std::make_shared<std::atomic<bool>>(false);
  std::vector<Impl::TaskPointer> tasks;
  for (Job& job : jobs) {
    Request request = checked(std::move(job.request), vocabulary(), context());
    const std::int64_t prompt_tokens = std::ssize(request.prompt);
    ReplyText reply(text(), request.prompt,
                    {std::move(job.stop), job.skip_special_tokens, std::move(job.marker_tokens),
                     job.reasoning});
    tasks.push_back(std::make_shared<Impl::Task>(Impl::Task{
        std::move(request), prompt_tokens, std::move(reply), std::move(job.on_delta), cancelled}));
  }
  {
    const std::lock_guard lock(impl_->mutex);
    const Stats& stats = impl_->published;
    const std::int64_t ended = stats.finished_jobs + stats.cancelled_jobs + stats.failed_jobs;
    if (impl_->submitted - ended + std::ssize(tasks) > impl_->max_jobs) return std::nullopt;
    impl_->submitted += std::ssize(tasks);
    impl_->arrivals.insert(impl_->arrivals.end(), tasks.begin(), tasks.end());
  }
  impl_->has_news.notify_one();
  return [cancelled] { *cancelled = true; };
}

GenerationService::Stats GenerationService::stats() const {
  const std::lock_guard lock(impl_->mutex);
  return impl_->published;
}

void GenerationService::on_latency(std::function<void(double, bool)> observe) {
  impl_->observe_latency = std::move(observe);
}

}  // namespace wick
