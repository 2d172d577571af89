#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wick/chat.h"
#include "wick/device.h"
#include "wick/dtype.h"
#include "wick/export.h"
#include "wick/hub.h"
#include "wick/tokenizer.h"

namespace wick {

/// A LoRA adapter in PEFT's format, which requests choose by its name.
struct NamedAdapter {
  /// Unless given, its hub id, or the last name of its path.
  std::string name;
  /// A folder or a hub id.
  std::string source;
};

struct GeneratorOptions {
  HubOptions hub;
  /// Device::open("auto") unless given.
  std::optional<Device> device;
  /// Of the activations and the KV cache. Unless given, what suits the device and the weights.
  std::optional<DType> dtype;
  /// The most tokens in a prompt and its reply together. 0 means the model's own limit, or as much
  /// of it as fits in memory.
  std::int64_t context = 0;
  /// The most bytes for the KV cache. 0 means what is free.
  std::int64_t kv_memory = 0;
  /// Quantizes the weights as they are loaded: "f16", "q8_0", "q4_0", "q4_k_m", "q5_k_m", "q6_k",
  /// "iq4_xs", "fp8", "nvfp4" or "int4".
  /// Empty leaves them as they are stored.
  std::string quantization;
  /// A model of one's own, in place of the built-in one that the config names; see wick/model.h.
  std::shared_ptr<const struct ModelFamily> family;
  /// The folder or hub id of a LoRA adapter in PEFT's format. It is merged into the weights as they
  /// are loaded, or runs beside those that would round it away.
  std::string adapter;
  /// These stay beside the weights, and a batch may mix them. A server offers each as a model.
  std::vector<NamedAdapter> adapters;
  /// A Jinja file that replaces the model's chat template.
  std::filesystem::path chat_template;
  /// "fp8" or "q8_0" keeps the KV cache in 8 bits. Empty leaves it exact.
  std::string kv_dtype;
  /// The most bytes to take of a GPU. 0 means what is free. Weights that do not fit stay in host
  /// memory.
  std::int64_t gpu_memory = 0;
  /// Where speculative decoding gets its drafts: "ngram" looks them up in the context, and so does
  /// "auto". "none" turns it off. Replies stay the same, up to rounding.
  std::string draft = "auto";
  /// The most drafts for a reply in one step, from 1 to 15. Their number follows their acceptance.
  std::int64_t draft_tokens = 15;
};

enum class FinishReason : std::uint8_t { stop, length, cancelled, tool_calls };

WICK_API std::string_view to_string(FinishReason reason);

/// The next piece of a reply.
struct ReplyEvent {
  enum class Kind : std::uint8_t { text, reasoning, call, done };

  Kind kind = Kind::text;
  /// More of the content or of the reasoning, in whole characters.
  std::string text;
  /// A call comes once it is whole.
  ToolCall call;
  /// Of `done`, which is each reply's last event.
  FinishReason finish_reason = FinishReason::stop;
  /// Which prompt of a batch it answers.
  std::size_t index = 0;
};

/// Sampling settings that are left out come from the model's generation_config.json.
struct GenerateOptions {
  /// Unless given, the reply runs until it ends or the context is full.
  std::optional<std::int64_t> max_tokens;
  /// 0 always takes the likeliest token.
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  /// Random unless given.
  std::optional<std::uint64_t> seed;
  /// The reply ends before the first of these.
  std::vector<std::string> stop;
  bool ignore_eos = false;
  /// Receives a lone reply's text as it is made, in whole characters.
  std::function<void(std::string_view)> on_text;
  /// Setting it, from any thread or a signal handler, ends the reply within a step or two.
  const std::atomic<bool>* cancel = nullptr;
  /// Receives the pieces of every reply as they are made. Both are called on the caller's thread.
  std::function<void(const ReplyEvent&)> on_event;
  /// A JSON Schema, as JSON, that the content is held to.
  std::string json_schema;

  // These are for chats.

  std::vector<Tool> tools;
  /// "auto", "none", "required", or the name of the tool that has to be called.
  std::string tool_choice = "auto";
  /// If false, a reply ends with its first call.
  bool parallel_tool_calls = true;
  /// "none", "low", "medium", "high" and so on. Empty leaves it to the model.
  std::string reasoning_effort;

  /// The name of one of `GeneratorOptions::adapters`. Empty means none.
  std::string adapter;
};

struct Completion {
  /// The assistant's turn, to go on with the conversation.
  Message message() const { return {"assistant", content, tool_calls, reasoning}; }

  /// All that the model wrote.
  std::string text;
  /// The new tokens, and their log-probabilities before temperature and penalties.
  std::vector<TokenId> tokens;
  std::vector<float> logprobs;
  std::int64_t prompt_tokens = 0;
  /// How many of those were still in the cache from the call before.
  std::int64_t cached_tokens = 0;
  FinishReason finish_reason = FinishReason::length;
  /// Until the first token, and from then until the last.
  double prefill_seconds = 0;
  double decode_seconds = 0;
  /// The parts of a chat's text. Of a plain prompt's, all is content.
  std::string content;
  std::string reasoning;
  std::vector<ToolCall> tool_calls;
  /// How many tokens speculative decoding drafted, and how many of those were right.
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
};

/// A language model, loaded and ready. It serves one call at a time, and keeps its cache between
/// them: a prompt that continues the last conversation pays only for what is new.
class WICK_API Generator {
 public:
  /// `model` is a hub id, a folder or a weight file.
  explicit Generator(std::string_view model, const GeneratorOptions& options = {});
  /// A model that is in memory; see wick/model_parts.h.
  explicit Generator(const struct ModelParts& parts, const GeneratorOptions& options = {});
  ~Generator();
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;

  Completion generate(std::string_view prompt, const GenerateOptions& options = {});
  /// From exact ids. This one also serves a model without a tokenizer, and then gives no text.
  Completion generate(const std::vector<TokenId>& prompt, const GenerateOptions& options = {});
  Completion chat(const std::vector<Message>& messages, const GenerateOptions& options = {});

  // A reply for each prompt, made together by continuous batching. Each has a seed of its own,
  // which follows from the one given. A batch larger than any before first enlarges the cache,
  // which empties it.

  std::vector<Completion> generate_batch(const std::vector<std::string>& prompts,
                                         const GenerateOptions& options = {});
  std::vector<Completion> generate_batch(std::initializer_list<std::string> prompts,
                                         const GenerateOptions& options = {}) {
    return generate_batch(std::vector(prompts), options);
  }
  std::vector<Completion> generate_batch(const std::vector<std::vector<TokenId>>& prompts,
                                         const GenerateOptions& options = {});
  /// Without it, braced ids would be taken for the characters of texts.
  std::vector<Completion> generate_batch(
      std::initializer_list<std::initializer_list<TokenId>> prompts,
      const GenerateOptions& options = {}) {
    return generate_batch(std::vector<std::vector<TokenId>>(prompts.begin(), prompts.end()),
                          options);
  }
  std::vector<Completion> chat_batch(const std::vector<std::vector<Message>>& chats,
                                     const GenerateOptions& options = {});

  const Tokenizer& tokenizer() const;
  /// The most tokens in a prompt and its reply together.
  std::int64_t context() const;

 private:
  friend class GeneratorLoader;
  friend class GenerationService;
  explicit Generator(std::shared_ptr<class GenerationService> service);

  std::shared_ptr<GenerationService> service_;
};

}  // namespace wick
