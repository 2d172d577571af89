#include "wick/generator.h"

#include <utility>

#include "chat/conversation.h"
#include "chat/tool_telling.h"
#include "core/fail.h"
#include "tasks/generate/replies.h"
#include "wick/model_parts.h"

namespace wick {
namespace {

/// Trainable weights hold the values that they started from, and hand out the ones that change.
Weights as_trained(const Weights& weights) {
  const WeightsImpl& impl = WeightsImpl::of(weights);
  if (!impl.target.trainable) return weights;
  TensorMap tensors;
  for (const auto& [path, tensor] : weights.named_parameters()) {
    tensors[path] = tensor.detach().clone();
  }
  if (tensors.empty()) {
    return WeightsImpl::changed(weights, [](WeightsImpl& own) { own.target.trainable = false; });
  }
  return WeightsImpl::changed(Weights(tensors, {weights.device(), weights.dtype()}),
                              [&](WeightsImpl& own) { own.prefix = impl.prefix; });
}

OpenedModel open_parts(const ModelParts& parts, const GeneratorOptions& options) {
  if (!parts.build) fail("Generator: the model's parts have no `build`");
  if (options.device || options.dtype || !options.quantization.empty() || options.family ||
      !options.adapter.empty() || !options.adapters.empty() || options.gpu_memory != 0) {
    fail(
        "Generator: device, dtype, quantization, family, adapters and gpu_memory are for a model "
        "in files; one in memory goes by its Weights");
  }
  const Weights weights = WeightsImpl::changed(as_trained(parts.weights), [&](WeightsImpl& impl) {
    impl.target.kv_codes = kv_codes_named(options.kv_dtype);
  });
  return {.name = "model",
          .build = parts.build,
          .weights = weights,
          .text = {parts.tokenizer, parts.chat_template},
          .defaults = {.end_tokens = parts.end_tokens},
          .options = options};
}

/// `ids_of(index)` gives each of the prompts.
std::vector<Completion> continue_prompts(GenerationService& service, std::size_t count,
                                         const auto& ids_of, const GenerateOptions& options) {
  if (!options.tools.empty() || !options.reasoning_effort.empty()) {
    fail("generate: tools and reasoning_effort need a chat template; send messages to chat");
  }
  std::vector<ChatPrompt> prompts(count);
  for_each_prompt(count, [&](std::size_t index) { prompts[index].ids = ids_of(index); });
  return make_replies(service, std::move(prompts), ReplyRules::from(options), options);
}

}  // namespace

Generator GeneratorLoader::load() { return Generator(std::make_shared<GenerationService>(open())); }

Generator::Generator(std::string_view model, const GeneratorOptions& options)
    : Generator(GeneratorLoader(model, options).load()) {}

Generator::Generator(const ModelParts& parts, const GeneratorOptions& options)
    : Generator(std::make_shared<GenerationService>(open_parts(parts, options))) {}

Generator::Generator(std::shared_ptr<GenerationService> service) : service_(std::move(service)) {}
Generator::~Generator() = default;
Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;

Completion Generator::generate(std::string_view prompt, const GenerateOptions& options) {
  return generate(tokenizer().encode(prompt), options);
}

Completion Generator::generate(const std::vector<TokenId>& prompt, const GenerateOptions& options) {
  return std::move(generate_batch(std::vector<std::vector<TokenId>>{prompt}, options).front());
}

Completion Generator::chat(const std::vector<Message>& messages, const GenerateOptions& options) {
  return std::move(chat_batch({messages}, options).front());
}

std::vector<Completion> Generator::generate_batch(const std::vector<std::string>& prompts,
                                                  const GenerateOptions& options) {
  const auto ids_of = [&](std::size_t index) { return tokenizer().encode(prompts[index]); };
  return continue_prompts(*service_, prompts.size(), ids_of, options);
}

std::vector<Completion> Generator::generate_batch(const std::vector<std::vector<TokenId>>& prompts,
                                                  const GenerateOptions& options) {
  const auto ids_of = [&](std::size_t index) { return prompts[index]; };
  return continue_prompts(*service_, prompts.size(), ids_of, options);
}

std::vector<Completion> Generator::chat_batch(const std::vector<std::vector<Message>>& chats,
                                              const GenerateOptions& options) {
  const ReplyRules rules = ReplyRules::from(options);
  // A model that may call none is not shown them, or it would write calls as content.
  const std::vector<Tool> shown = rules.tools.empty() ? std::vector<Tool>() : options.tools;
  std::vector<ChatPrompt> prompts(chats.size());
  for_each_prompt(chats.size(), [&](std::size_t index) {
    Conversation chat(chats[index], shown, options.reasoning_effort);
    prompts[index] = service_->text().chat_prompt(with_schema_told(std::move(chat), rules));
  });
  return make_replies(*service_, std::move(prompts), rules, options);
}

const Tokenizer& Generator::tokenizer() const { return service_->text().tokenizer(); }
std::int64_t Generator::context() const { return service_->context(); }

std::string_view to_string(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop: return "stop";
    case FinishReason::length: return "length";
    case FinishReason::tool_calls: return "tool_calls";
    default: return "cancelled";
  }
}

}  // namespace wick
