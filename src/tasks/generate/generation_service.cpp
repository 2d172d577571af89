#include "tasks/generate/generation_service.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <exception>
#include <thread>
#include <utility>

#include "core/backend.h"
#include "core/fail.h"
#include "core/noise.h"

namespace wick {
namespace {

/// Kept prefixes come to fill the cache, and on the host the free memory is not wick's alone.
constexpr std::int64_t kUsualHostCache = std::int64_t{2} << 30;
/// For the requests and answers that the process holds meanwhile.
constexpr std::int64_t kHostHeadroom = std::int64_t{1} << 30;
constexpr std::int64_t kUsualSlots = 256;
/// Every reply waits for a step, so it grows only as far as experts need.
constexpr std::int64_t kServedTokens = 1024;
/// While replies wait, each weight gets only so many tokens, which still keep a GPU's multipliers
/// busy.
constexpr double kSmoothTokens = 768;

EngineOptions serving_options(const GeneratorOptions& model,
                              const GenerationService::Options& service, Device device,
                              const Footprint& footprint, std::int64_t memory) {
  EngineOptions options = EngineOptions::from(model, device);
  options.reuse = EngineOptions::Reuse::all;
  if (device.is_cpu()) {
    options.usual_kv_memory = kUsualHostCache;
    options.headroom = kHostHeadroom;
  }
  options.slots = std::min(kUsualSlots, service.max_jobs);
  options.slots = service.slots > 0 ? service.slots : affordable_slots(footprint, options, memory);
  options.chunk =
      service.step_tokens > 0 ? service.step_tokens : affordable_chunk(footprint, options, memory);
  options.fed_tokens = service.step_tokens > 0 ? 0 : std::min(options.fed_tokens, kServedTokens);
  if (service.step_tokens == 0 && footprint.host_bytes == 0)
    options.smooth_chunk = std::llround(kSmoothTokens / footprint.active_share);
  return options;
}

}  // namespace

Request nth_request(Request shared, std::size_t index, std::vector<TokenId> prompt) {
  shared.prompt = std::move(prompt);
  // Not seed + index, which would share replies with the requests of neighbouring seeds.
  if (index > 0) shared.seed = noise::split_mix(shared.seed, index);
  return shared;
}

void GenerationService::Job::follow(const ReplyPlan& plan, bool ignore_eos) {
  std::vector<TokenId>& ends = request.end_tokens;
  request.message_ends = plan.message_ends(request.prompt, ends);
  if (!ignore_eos) ends.insert(ends.end(), plan.end_tokens().begin(), plan.end_tokens().end());
  request.constraint = plan.constraint(ends);
  marker_tokens = plan.marker_tokens();
  reasoning = plan.reasoning();
}

const std::shared_ptr<ReplyText>& GenerationService::Job::make_text(
    const GenerationService& service) {
  if (!text) {
    text = std::make_shared<ReplyText>(
        service.text(), service.prompt_use().before_reply(request.prompt),
        ReplyText::Options{stop, skip_special_tokens, marker_tokens, reasoning});
  }
  return text;
}

struct GenerationService::Impl {
  enum class User : std::uint8_t { none, caller, thread };

  Impl(const OpenedModel& model, const EngineOptions& first_limits, std::int64_t jobs)
      : name(model.name),
        adapters(model.adapters),
        text(model.text),
        defaults(model.defaults),
        options(model.options),
        max_jobs(jobs),
        limits(first_limits),
        engine(std::in_place, model.build, model.weights, limits) {
    defaults.warn_of_unused();
    attach();
  }

  void attach() {
    context = engine->plan().context;
    service.emplace(*engine, max_jobs);
    service->on_failure([this](std::string_view message) {
      if (user == User::thread)
        return warn("a step failed, and with it every request: {}", message);
      failure = std::current_exception();
    });
  }

  /// What a new engine would have. The program may have taken memory since the model was loaded.
  Engine::Resident release_engine() {
    Engine::Resident resident = engine.value().resident();
    service.reset();
    engine.reset();
    std::int64_t& spare = resident.shard.spare_memory;
    spare = std::min(spare, Backend::of(resident.device).free_memory());
    return resident;
  }

  /// The weights stay where they are. If the new limits do not fit, the old ones hold.
  void resize(std::int64_t jobs,
              const std::function<EngineOptions(const Engine::Resident&)>& choose) {
    const Engine::Resident resident = release_engine();
    try {
      const EngineOptions chosen = choose(resident);
      engine.emplace(resident, chosen);
      limits = chosen;
      max_jobs = jobs;
    } catch (...) {
      engine.emplace(resident, limits);
      attach();
      throw;
    }
    attach();
  }

  EngineOptions limits_for(const Options& wanted, const Engine::Resident& resident) const {
    return serving_options(options, wanted, resident.device, resident.footprint, resident.memory());
  }

  /// As many of the jobs at once as leave the context as long as it is. The others queue.
  EngineOptions batch_limits(std::int64_t jobs, const Engine::Resident& resident) const {
    for (EngineOptions larger = limits_for({.max_jobs = jobs}, resident);
         larger.slots > limits.slots; larger.slots /= 2) {
      try {
        larger.context = context;
        plan_cache(resident.footprint, context, larger, resident.memory());
        return larger;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): fewer may fit.
      }
    }
    return limits;
  }

  void take(User next) {
    if (User present = User::none; !user.compare_exchange_strong(present, next)) {
      fail("generate: this Generator is {}",
           present == User::thread ? "being served; ask its server, or stop that first"
                                   : "busy; make one call at a time");
    }
  }

  void start_thread() {
    stopping = false;
    thread = std::thread([this] {
      service->serve_until([this] { return stopping.load(); });
      service->abandon("generate: the service has stopped");
    });
  }

  const std::string name;
  const AdapterNames adapters;
  const TextFiles text;
  const GenerationConfig defaults;
  const GeneratorOptions options;
  std::atomic<User> user = User::none;
  std::atomic<std::int64_t> context = 0;

  // Only the user changes these. The two are empty if even the old limits have ceased to fit.
  std::int64_t max_jobs;
  EngineOptions limits;
  std::optional<Engine> engine;
  std::optional<EngineService> service;
  /// The jobs and limits that a served Generator gets back.
  std::optional<std::pair<std::int64_t, EngineOptions>> before_serving;
  /// What a step on the caller's thread has thrown.
  std::exception_ptr failure;
  std::atomic<bool> stopping = false;
  std::thread thread;
};

GenerationService::Call::Call(GenerationService& service) : service_(service) {
  service_.impl_->take(Impl::User::caller);
}

GenerationService::Call::~Call() { service_.impl_->user = Impl::User::none; }

void GenerationService::Call::make_room(std::size_t replies) {
  const std::int64_t jobs =
      std::min(static_cast<std::int64_t>(std::bit_ceil(replies)), Options().max_jobs);
  Impl& impl = *service_.impl_;
  if (jobs > impl.max_jobs)
    impl.resize(jobs, [&](const auto& resident) { return impl.batch_limits(jobs, resident); });
}

void GenerationService::Call::run_until(const std::function<bool()>& is_done) {
  Impl& impl = *service_.impl_;
  impl.service.value().serve_until([&] {
    if (impl.failure) std::rethrow_exception(std::exchange(impl.failure, {}));
    return is_done();
  });
}

GenerationService::GenerationService(const OpenedModel& model)
    : impl_(std::make_unique<Impl>(
          model, EngineOptions::from(model.options, model.weights.device()), 1)) {}

GenerationService::GenerationService(GeneratorLoader& loader, const Options& options) {
  const OpenedModel model = loader.open();
  const EngineOptions limits =
      serving_options(model.options, options, model.weights.device(),
                      Footprint::of(model.build, model.weights), memory_before(model.weights));
  impl_ = std::make_unique<Impl>(model, limits, options.max_jobs);
  impl_->take(Impl::User::thread);
  impl_->start_thread();
}

// NOLINTNEXTLINE(bugprone-exception-escape): with no limits to go back to, `stop` resizes nothing.
GenerationService::~GenerationService() {
  impl_->before_serving.reset();
  stop();
}

void GenerationService::start(const Options& options) {
  impl_->take(Impl::User::thread);
  try {
    const std::pair own(impl_->max_jobs, impl_->limits);
    impl_->resize(options.max_jobs,
                  [&](const auto& resident) { return impl_->limits_for(options, resident); });
    impl_->before_serving = own;
    impl_->start_thread();
  } catch (...) {
    impl_->user = Impl::User::none;
    throw;
  }
}

void GenerationService::stop() {
  if (!impl_->thread.joinable()) return;
  impl_->stopping = true;
  impl_->service->wake();
  impl_->thread.join();
  on_latency(nullptr);
  if (const auto own = std::exchange(impl_->before_serving, {})) {
    try {
      impl_->resize(own->first, [&](const auto& /*resident*/) { return own->second; });
    } catch (const Error& error) {
      warn("the Generator keeps its server's limits: {}", error.what());
    }
  }
  impl_->user = Impl::User::none;
}

const std::string& GenerationService::name() const { return impl_->name; }
const AdapterNames& GenerationService::adapters() const { return impl_->adapters; }
const TextFiles& GenerationService::text() const { return impl_->text; }
const GenerationConfig& GenerationService::defaults() const { return impl_->defaults; }
std::int64_t GenerationService::context() const { return impl_->context; }
std::int64_t GenerationService::vocabulary() const {
  return impl_->engine.value().footprint().vocabulary;
}
DType GenerationService::dtype() const { return impl_->engine.value().footprint().cache.dtype; }
std::int64_t GenerationService::slots() const { return impl_->limits.slots; }
std::int64_t GenerationService::step_tokens() const { return impl_->limits.chunk; }

PromptUse GenerationService::prompt_use() const {
  return {vocabulary(), context(), impl_->engine.value().footprint().source,
          defaults().decoder_start};
}

std::optional<GenerationService::Cancel> GenerationService::submit(std::vector<Job> jobs) {
  if (std::ssize(jobs) > impl_->max_jobs) {
    fail("generate: {} replies are more than the {} that may run and wait at once", jobs.size(),
         impl_->max_jobs);
  }
  std::vector<EngineService::Job> checked_jobs;
  for (Job& job : jobs) {
    job.request = checked(prompt_use().for_engine(std::move(job.request)), vocabulary(), context());
    const std::shared_ptr<ReplyText> reply = job.make_text(*this);
    checked_jobs.push_back({std::move(job.request), std::move(job.on_delta),
                            [reply](Event& event) { return reply->add(event); }});
  }
  return impl_->service->submit(std::move(checked_jobs));
}

bool GenerationService::has_room() const { return impl_->service->room() > 0; }

GenerationService::Stats GenerationService::stats() const { return impl_->service->stats(); }

void GenerationService::on_latency(std::function<void(double, bool)> observe) {
  impl_->service->on_latency(std::move(observe));
}

}  // namespace wick
