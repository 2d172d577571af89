#include "tasks/transcribe/speech_engine.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/fail.h"
#include "core/interrupt.h"
#include "tasks/transcribe/loudness.h"
#include "tasks/transcribe/speech_rules.h"
#include "wick/ops.h"

namespace wick {

SpeechEngine::SpeechEngine(const whisper::Config& config, const Weights& weights,
                           const SpeechTokens& tokens, std::int64_t slots)
    : tokens_(tokens),
      context_(config.context),
      slots_(slots > 0 ? slots : kUsualSlots),
      device_(weights.device()) {
  // On the host, a slot takes no memory until it is used.
  const bool grows = slots == 0 && !Backend::of(device_).is_host();
  running_ = std::make_unique<Running>(std::bind_front(whisper::build, config), weights,
                                       options_for(grows ? 1 : slots_));
  if (grows) resident_ = running_->engine.resident();
}

EngineOptions SpeechEngine::options_for(std::int64_t slots) const {
  EngineOptions options = EngineOptions::from({.context = context_}, device_);
  options.slots = slots;
  options.check();
  // A GPU encodes faster a few windows at a time. The others' tokens wait for that.
  constexpr std::int64_t kEncodedAtOnce = 4;
  if (!Backend::of(device_).is_host())
    options.chunk = std::min(slots, kEncodedAtOnce) * whisper::kAudioPositions;
  options.reuse = EngineOptions::Reuse::none;
  options.processor = std::make_shared<SpeechRules>(tokens_, slots, device_);
  return options;
}

std::uint64_t SpeechEngine::take_slot() {
  constexpr std::chrono::milliseconds kPatience(50);
  for (;; poll_interrupt()) {
    std::unique_lock lock(mutex_);
    if (resident_ && open_windows_ > 0) is_crowded_ = true;
    if (is_crowded_ && open_windows_ == 0) grow();
    if (!is_crowded_ && open_windows_ < running_->engine.plan().full_sequences) {
      ++open_windows_;
      return ++windows_;
    }
    slot_freed_.wait_for(lock, kPatience);
  }
}

void SpeechEngine::give_slot() {
  const std::lock_guard lock(mutex_);
  --open_windows_;
  slot_freed_.notify_all();
}

/// If it throws, the next window tries again.
void SpeechEngine::grow() {
  running_.reset();
  try {
    running_ = std::make_unique<Running>(*resident_, options_for(slots_));
  } catch (const Error& error) {
    warn("transcribe: calls take turns, as there is no room to batch them: {}", error.what());
    running_ = std::make_unique<Running>(*resident_, options_for(1));
  }
  resident_.reset();
  is_crowded_ = false;
}

SpeechEngine::Window::Window(SpeechEngine& engine, std::vector<float> samples) : engine_(engine) {
  correct_level(samples);
  samples.resize(whisper::kWindowSamples);
  audio_ = {Media::Kind::audio, Tensor::from(samples, {whisper::kWindowSamples})};
  cache_scope_ = std::to_string(engine_.take_slot());
}

std::vector<Event> SpeechEngine::Window::run(Request request) const {
  // An interrupted call leaves before its job does.
  struct Reply {
    std::vector<Event> events;
    std::atomic<bool> is_whole = false;
  };
  const auto reply = std::make_shared<Reply>();
  const auto collect = [reply](const EngineService::Delta& delta) {
    reply->events.push_back(delta.event);
    reply->is_whole = delta.event.finish || !delta.event.error.empty();
    return true;
  };
  request.source = audio_;
  request.cache_scope = cache_scope_;
  EngineService& service = engine_.running_->service;
  const EngineService::Cancel cancel = service.submit({{std::move(request), collect}}).value();
  try {
    service.serve_until([&] {
      poll_interrupt();
      return reply->is_whole.load();
    });
  } catch (...) {
    cancel();
    throw;
  }
  if (std::string_view error = reply->events.back().error; !error.empty()) {
    constexpr std::string_view kOtherTask = "generate: ";
    if (error.starts_with(kOtherTask)) fail("transcribe: {}", error.substr(kOtherTask.size()));
    fail("{}", error);
  }
  return std::move(reply->events);
}

std::vector<float> SpeechEngine::Window::probabilities_after(std::vector<TokenId> prompt) const {
  const std::vector<float> logits =
      run({.prompt = std::move(prompt), .max_tokens = 1, .wants_logits = true}).front().logits;
  return softmax(Tensor::from(logits, {std::ssize(logits)}), -1).to_vector<float>();
}

Draft SpeechEngine::Window::write(std::vector<TokenId> prompt, bool timestamps, float temperature,
                                  std::uint64_t seed) const {
  const TokenId end = engine_.tokens_.end;
  const std::vector<Event> events = run({.prompt = std::move(prompt),
                                         .sampling = {.temperature = temperature},
                                         .seed = seed,
                                         .end_tokens = {end},
                                         .processor_looks_back = timestamps});
  Draft draft{.has_ended = events.back().is_end_token, .temperature = temperature};
  double total = 0;
  double first_use_total = 0;
  int first_uses = 0;
  for (const Event& event : events) {
    total += event.logprob;
    if (event.token < end && std::ranges::count(draft.tokens, event.token) == 0) {
      first_use_total += event.logprob;
      ++first_uses;
    }
    if (!event.is_end_token) draft.tokens.push_back(event.token);
  }
  draft.avg_logprob = static_cast<float>(total / static_cast<double>(events.size()));
  draft.first_use_logprob = static_cast<float>(first_use_total / std::max(first_uses, 1));
  return draft;
}

Tensors SpeechEngine::Window::attention_weights(const std::vector<TokenId>& tokens,
                                                const std::set<whisper::Head>& heads) const {
  const std::lock_guard turn(engine_.whole_pass_);
  const Device device = engine_.device_;
  const Model& model = engine_.running_->engine.resident().shard.model.model();
  return whisper::attention_weights(model, {audio_.kind, audio_.data.to(device)},
                                    Batch::pack({&tokens, 1}, device), heads);
}

}  // namespace wick
