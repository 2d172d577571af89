#include "wick/generator.h"

#include "core/entropy.h"
#include "core/fail.h"
#include "core/interrupt.h"
#include "core/stopwatch.h"
#include "engine/engine.h"
#include "tasks/generate/generator_loader.h"
#include "tasks/generate/reply_text.h"

namespace wick {
namespace {

Sampling choose_sampling(const GenerateOptions& options, const Sampling& defaults) {
  if (!options.temperature && defaults.temperature == 0 &&
      (options.top_k || options.top_p || options.min_p)) {
    warn(
        "this model takes the likeliest token unless a temperature is set, so top_k, top_p and "
        "min_p have no effect");
  }
  return overridden(defaults, options);
}

/// Builds a completion, and streams its text.
class Reply {
 public:
  Reply(const TextFiles& text, const std::vector<TokenId>& prompt, const GenerateOptions& options,
        Reasoning reasoning)
      : on_text_(options.on_text),
        text_(text, prompt, {.stop = options.stop, .reasoning = reasoning}),
        completion_{.prompt_tokens = std::ssize(prompt)} {}

  /// Returns why the reply ends, if it does.
  std::optional<FinishReason> add(Event event) {
    if (!event.error.empty()) throw Error(event.error);
    const double seconds = stopwatch_.seconds();
    if (completion_.tokens.empty()) completion_.prefill_seconds = seconds;
    completion_.decode_seconds = seconds - completion_.prefill_seconds;
    completion_.cached_tokens = event.cached_tokens;
    completion_.tokens.push_back(event.token);
    completion_.logprobs.push_back(event.logprob);
    emit(text_.add(event));
    return event.finish;
  }

  Completion finish(FinishReason reason) {
    if (reason == FinishReason::cancelled) emit(text_.finish());
    completion_.finish_reason = reason;
    return std::move(completion_);
  }

 private:
  void emit(const std::string& text) {
    completion_.text += text;
    if (on_text_ && !text.empty()) on_text_(text);
  }

  const std::function<void(std::string_view)>& on_text_;
  ReplyText text_;
  Stopwatch stopwatch_;
  Completion completion_;
};

/// Refuses a call made during another, as from on_text, which would take that one's tokens.
class ExclusiveCall {
 public:
  explicit ExclusiveCall(std::atomic<bool>& busy) : busy_(busy) {
    if (busy_.exchange(true)) fail("generate: this Generator is busy; make one call at a time");
  }
  ~ExclusiveCall() { busy_ = false; }
  ExclusiveCall(const ExclusiveCall&) = delete;
  ExclusiveCall& operator=(const ExclusiveCall&) = delete;

 private:
  std::atomic<bool>& busy_;
};

/// A request that is withdrawn from the engine at the end of its scope, however that is left.
class ScopedRequest {
 public:
  ScopedRequest(Engine& engine, Request request)
      : engine_(engine), id_(engine.submit(std::move(request))) {}
  ~ScopedRequest() { engine_.cancel(id_); }
  ScopedRequest(const ScopedRequest&) = delete;
  ScopedRequest& operator=(const ScopedRequest&) = delete;

 private:
  Engine& engine_;
  RequestId id_;
};

}  // namespace

struct Generator::Impl {
  Impl(GenerationConfig generation, TextFiles files, const ModelConfig& config,
       const Weights& weights, const EngineOptions& options)
      : defaults(std::move(generation)),
        text(std::move(files)),
        engine(config.build, weights, options) {}

  Completion complete(const std::vector<TokenId>& prompt, const GenerateOptions& options,
                      std::optional<TokenId> end_token = {},
                      Reasoning reasoning = Reasoning::none) {
    const ExclusiveCall call(busy);
    text.check_stop_strings(options.stop);
    Request request{.prompt = prompt,
                    .max_tokens = options.max_tokens,
                    .sampling = choose_sampling(options, defaults.sampling),
                    .seed = options.seed ? *options.seed : random_bits(),
                    .rules = defaults.rules};
    if (!options.ignore_eos) {
      request.end_tokens = defaults.end_tokens;
      if (end_token) request.end_tokens.push_back(*end_token);
    }

    const ScopedRequest running(engine, std::move(request));
    Reply reply(text, prompt, options, reasoning);
    while (!options.cancel || !*options.cancel) {
      poll_interrupt();
      for (const Event& event : engine.step()) {
        if (const auto reason = reply.add(event)) return reply.finish(*reason);
      }
    }
    return reply.finish(FinishReason::cancelled);
  }

  GenerationConfig defaults;
  TextFiles text;
  Engine engine;
  std::atomic<bool> busy = false;
};

Generator GeneratorLoader::load() {
  const Device device = *options_.device;
  defaults_.warn_of_unused();
  const Weights weights = open_weights();
  return Generator(std::make_unique<Generator::Impl>(defaults_, *text_, *config_, weights,
                                                     EngineOptions::from(options_, device)));
}

Generator::Generator(std::string_view model, const GeneratorOptions& options)
    : Generator(GeneratorLoader(model, options).load()) {}

Generator::Generator(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Generator::~Generator() = default;
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;

Completion Generator::generate(std::string_view prompt, const GenerateOptions& options) {
  return impl_->complete(tokenizer().encode(prompt), options);
}

Completion Generator::generate(const std::vector<TokenId>& prompt, const GenerateOptions& options) {
  return impl_->complete(prompt, options);
}

Completion Generator::chat(const std::vector<Message>& messages, const GenerateOptions& options) {
  const ChatPrompt prompt = impl_->text.chat_prompt(messages);
  return impl_->complete(prompt.ids, options, impl_->text.end_of_turn(), prompt.reasoning);
}

const Tokenizer& Generator::tokenizer() const { return impl_->text.tokenizer(); }
std::int64_t Generator::context() const { return impl_->engine.plan().context; }

std::string_view to_string(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  return reason == FinishReason::length ? "length" : "cancelled";
}

}  // namespace wick
