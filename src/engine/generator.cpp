#include "wick/generator.h"

#include <exception>
#include <future>
#include <random>

#include "core/fail.h"
#include "engine/engine.h"
#include "engine/stop_filter.h"
#include "engine/stopwatch.h"
#include "models/checkpoint.h"
#include "text/chat_template.h"
#include "text/tokenizer/load.h"

namespace wick {
namespace {

/// What a model has for turning text into tokens.
struct TextFiles {
  std::optional<Tokenizer> tokenizer;
  std::optional<ChatTemplate> chat_template;
  /// Why there is no tokenizer. Only calls with text have to know.
  std::exception_ptr tokenizer_failure;
  /// Why there is no template. Only chats have to know.
  std::exception_ptr chat_failure;
  /// The tokenizer's end token, which ends a turn even where the model's configs omit it.
  std::optional<TokenId> end_of_turn;
};

std::optional<TokenId> find_end_of_turn(ModelSource& source, const Tokenizer& tokenizer) {
  for (const std::string_view file : {"tokenizer_config.json", "special_tokens_map.json"}) {
    const auto path = source.find(file);
    if (!path) continue;
    const ConfigReader json = ConfigReader::open(*path);
    if (!json.has("eos_token")) continue;
    return tokenizer.token_to_id(json.is_object("eos_token")
                                     ? json.object("eos_token").text("content", "")
                                     : json.text("eos_token", ""));
  }
  return std::nullopt;
}

TextFiles load_text_files(ModelSource& source) {
  TextFiles files{.tokenizer = load_tokenizer(source)};
  try {
    if (!files.tokenizer) fail_without_tokenizer(source);
    files.chat_template = require_chat_template(source);
    files.end_of_turn = find_end_of_turn(source, *files.tokenizer);
  } catch (const Error&) {
    (files.tokenizer ? files.chat_failure : files.tokenizer_failure) = std::current_exception();
  }
  return files;
}

Sampling choose_sampling(const GenerateOptions& options, const Sampling& defaults) {
  if (!options.temperature && defaults.temperature == 0 &&
      (options.top_k || options.top_p || options.min_p)) {
    warn(
        "this model takes the likeliest token unless a temperature is set, so top_k, top_p and "
        "min_p have no effect");
  }
  return {.temperature = options.temperature.value_or(defaults.temperature),
          .top_k = options.top_k.value_or(defaults.top_k),
          .top_p = options.top_p.value_or(defaults.top_p),
          .min_p = options.min_p.value_or(defaults.min_p),
          .repeat_penalty = options.repeat_penalty.value_or(defaults.repeat_penalty)};
}

std::uint64_t random_seed() {
  std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>()(entropy);
}

/// Builds a completion, and streams its text.
class Reply {
 public:
  Reply(const std::optional<Tokenizer>& tokenizer, const std::vector<TokenId>& prompt,
        const GenerateOptions& options)
      : on_text_(options.on_text),
        filter_(options.stop),
        completion_{.prompt_tokens = std::ssize(prompt)} {
    if (tokenizer) stream_.emplace(*tokenizer, prompt, DecodeOptions{.skip_special_tokens = true});
  }

  /// Returns why the reply ends, if it does.
  std::optional<FinishReason> add(const Event& event) {
    if (!event.error.empty()) throw Error(event.error);
    const double seconds = stopwatch_.seconds();
    if (completion_.tokens.empty()) completion_.prefill_seconds = seconds;
    completion_.decode_seconds = seconds - completion_.prefill_seconds;
    completion_.cached_tokens = event.cached_tokens;
    completion_.tokens.push_back(event.token);
    completion_.logprobs.push_back(event.logprob);
    const bool is_end_token = event.finish == FinishReason::stop;
    if (stream_ && !is_end_token) emit(filter_.push(stream_->push(event.token)));
    return filter_.stopped() ? FinishReason::stop : event.finish;
  }

  Completion finish(FinishReason reason) {
    if (stream_) emit(filter_.push(stream_->finish()));
    emit(filter_.finish());
    completion_.finish_reason = filter_.stopped() ? FinishReason::stop : reason;
    return std::move(completion_);
  }

 private:
  void emit(const std::string& text) {
    completion_.text += text;
    if (on_text_ && !text.empty()) on_text_(text);
  }

  const std::function<void(std::string_view)>& on_text_;
  std::optional<DecodeStream> stream_;
  StopFilter filter_;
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
  Impl(ModelSource& source, const GeneratorOptions& options) {
    EngineOptions{.context = options.context, .kv_memory = options.kv_memory}.check();
    const ConfigReader json = open_config(source);
    const DecoderConfig config = DecoderConfig::read(json);
    const auto generation = source.find("generation_config.json");
    defaults = GenerationConfig::read(
        json, generation ? std::optional(ConfigReader::open(*generation)) : std::nullopt);
    TensorMap tensors = open_checkpoint(source);
    const std::string name = quote(source.name());

    // From here on, only that thread uses the source.
    auto loading = std::async(std::launch::async, load_text_files, std::ref(source));
    const Device device = options.device ? *options.device : Device::open("auto");
    engine.emplace(config, Weights(std::move(tensors), name, {device, options.dtype}),
                   EngineOptions::from(options, device));
    text = loading.get();
  }

  const Tokenizer& tokenizer() const {
    if (!text.tokenizer) std::rethrow_exception(text.tokenizer_failure);
    return *text.tokenizer;
  }

  Completion complete(const std::vector<TokenId>& prompt, const GenerateOptions& options,
                      std::optional<TokenId> end_token = {}) {
    const ExclusiveCall call(busy);
    if (!options.stop.empty()) tokenizer();
    Request request{.prompt = prompt,
                    .max_tokens = options.max_tokens,
                    .sampling = choose_sampling(options, defaults.sampling),
                    .seed = options.seed ? *options.seed : random_seed()};
    if (!options.ignore_eos) {
      request.end_tokens = defaults.end_tokens;
      if (end_token) request.end_tokens.push_back(*end_token);
    }

    const ScopedRequest running(*engine, std::move(request));
    Reply reply(text.tokenizer, prompt, options);
    while (!options.cancel || !*options.cancel) {
      for (const Event& event : engine->step()) {
        if (const auto reason = reply.add(event)) return reply.finish(*reason);
      }
    }
    return reply.finish(FinishReason::cancelled);
  }

  GenerationConfig defaults;
  TextFiles text;
  std::optional<Engine> engine;
  std::atomic<bool> busy = false;
};

Generator::Generator(std::string_view model, const GeneratorOptions& options)
    : impl_(std::make_unique<Impl>(*ModelSource::open(model, options.hub), options)) {}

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
  const Tokenizer& encoder = tokenizer();
  const TextFiles& text = impl_->text;
  if (text.chat_failure) std::rethrow_exception(text.chat_failure);
  const std::string prompt = text.chat_template->render(messages);
  return impl_->complete(encoder.encode(prompt, {.add_special_tokens = false}), options,
                         text.end_of_turn);
}

const Tokenizer& Generator::tokenizer() const { return impl_->tokenizer(); }
std::int64_t Generator::context() const { return impl_->engine->plan().context; }

std::string_view to_string(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  return reason == FinishReason::length ? "length" : "cancelled";
}

}  // namespace wick
