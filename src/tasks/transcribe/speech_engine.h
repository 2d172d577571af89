#pragma once

#include <condition_variable>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/service.h"
#include "tasks/transcribe/speech_tokens.h"
#include "tasks/transcribe/window_text.h"

namespace wick {

/// Whisper in the engine. The windows that several threads have open share its steps.
class SpeechEngine {
 public:
  static constexpr std::int64_t kUsualSlots = 16;

  /// Up to 30 seconds of audio. It is encoded once, and holds a slot for as long as it lives.
  class Window {
   public:
    /// Waits for a slot.
    Window(SpeechEngine& engine, std::vector<float> samples);
    ~Window() { engine_.give_slot(); }
    Window(const Window&) = delete;
    Window& operator=(const Window&) = delete;

    /// Of each token, by the model alone.
    std::vector<float> probabilities_after(std::vector<TokenId> prompt) const;
    Draft write(std::vector<TokenId> prompt, bool timestamps, float temperature,
                std::uint64_t seed) const;
    /// As in whisper::attention_weights. It runs the whole model again, beside the engine's steps.
    Tensors attention_weights(const std::vector<TokenId>& tokens,
                              const std::set<whisper::Head>& heads) const;

   private:
    std::vector<Event> run(Request request) const;

    SpeechEngine& engine_;
    Media audio_;
    /// Its own, so that how long it takes tells nothing of what others have sent.
    std::string cache_scope_;
  };

  /// `tokens` outlives this. `slots` windows run at once, or as many as fit in memory. 0 means the
  /// usual number, but with memory for only one until two are wanted at once.
  SpeechEngine(const whisper::Config& config, const Weights& weights, const SpeechTokens& tokens,
               std::int64_t slots);

  /// The most that it may come to have.
  std::int64_t slots() const { return slots_; }
  /// The most that its steps' temporaries take. No window may be open.
  std::int64_t working_bytes() const { return running_->engine.plan().working_bytes; }

 private:
  struct Running {
    template <typename... Args>
    explicit Running(Args&&... args) : engine(std::forward<Args>(args)...) {}

    Engine engine;
    /// The slots limit its jobs.
    EngineService service{engine, std::numeric_limits<std::int64_t>::max()};
  };

  EngineOptions options_for(std::int64_t slots) const;
  /// Gives a number that no other window has.
  std::uint64_t take_slot();
  void give_slot();
  void grow();

  const SpeechTokens& tokens_;
  const std::int64_t context_;
  const std::int64_t slots_;
  const Device device_;

  /// The engine's plan has no room for that pass's temporaries, so windows take turns at it.
  std::mutex whole_pass_;
  std::mutex mutex_;
  std::condition_variable slot_freed_;
  /// It is replaced only while no window is open.
  std::unique_ptr<Running> running_;
  /// Until it has grown.
  std::optional<Engine::Resident> resident_;
  bool is_crowded_ = false;
  std::int64_t open_windows_ = 0;
  std::uint64_t windows_ = 0;
};

}  // namespace wick
