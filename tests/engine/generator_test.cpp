#include "wick/generator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "formats/json.h"
#include "support/devices.h"
#include "support/tiny_model.h"
#include "wick/autograd.h"
#include "wick/model_parts.h"
#include "wick/ops.h"

namespace wick {
namespace {

using test::TinyModel;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <typename T>
constexpr bool kShowsImpl = requires { typename T::Impl; };
static_assert(!kShowsImpl<Generator> && !kShowsImpl<Tokenizer> && !kShowsImpl<ChatTemplate>);
static_assert(!std::is_constructible_v<Tokenizer, std::shared_ptr<const TokenizerImpl>>);
static_assert(!std::is_constructible_v<ChatTemplate, std::shared_ptr<const ChatTemplateImpl>>);

constexpr std::string_view kPrompt = "Why is the sky blue?";

GenerateOptions seeded(std::int64_t max_tokens = 40) {
  return {.max_tokens = max_tokens, .temperature = 1, .seed = 1};
}

/// Collects warnings until the end of its scope.
struct Warnings {
  Warnings() {
    set_warning_handler([this](std::string_view message) { messages.emplace_back(message); });
  }
  ~Warnings() { set_warning_handler({}); }

  std::vector<std::string> messages;
};

class GeneratorTest : public test::DeviceTest {
 protected:
  Generator load(GeneratorOptions options = {}) const {
    options.device = device();
    options.dtype = DType::f32;
    return Generator(model_.name(), options);
  }

  TinyModel model_;
};

TEST_P(GeneratorTest, StreamsTheTextOfItsTokens) {
  Generator generator = load();
  std::string streamed;
  GenerateOptions options = seeded();
  options.on_text = [&](std::string_view text) { streamed += text; };
  const Completion reply = generator.generate(kPrompt, options);
  EXPECT_EQ(reply.text, generator.tokenizer().decode(reply.tokens, {.skip_special_tokens = true}));
  EXPECT_EQ(streamed, reply.text);
  EXPECT_EQ(reply.tokens.size(), 40U);
  EXPECT_EQ(reply.logprobs.size(), 40U);
  EXPECT_EQ(reply.prompt_tokens, std::ssize(kPrompt));
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
}

TEST_P(GeneratorTest, SamplesOnlyWhenAskedToAndRepeatsASeed) {
  const auto repeats = [](Generator generator, const GenerateOptions& options) {
    return generator.generate(kPrompt, options).tokens ==
           generator.generate(kPrompt, options).tokens;
  };
  EXPECT_TRUE(repeats(load(), {.max_tokens = 30}));
  EXPECT_TRUE(repeats(load(), seeded()));
  model_.write("generation_config.json", R"({"do_sample": true})");
  EXPECT_FALSE(repeats(load(), {.max_tokens = 30}));
  EXPECT_TRUE(repeats(load(), {.max_tokens = 30, .top_k = 1}));
}

TEST_P(GeneratorTest, EndsAtAnyEndTokenOfEitherConfig) {
  const std::vector<TokenId> all = load().generate(kPrompt, seeded()).tokens;
  const auto expect_end_at = [&](TokenId end) {
    Generator generator = load();
    const Completion reply = generator.generate(kPrompt, seeded());
    const std::vector before(all.begin(), std::ranges::find(all, end));
    EXPECT_EQ(reply.tokens.size(), before.size() + 1);
    EXPECT_EQ(reply.text, generator.tokenizer().decode(before, {.skip_special_tokens = true}));
    EXPECT_EQ(reply.finish_reason, FinishReason::stop);
    GenerateOptions options = seeded();
    options.ignore_eos = true;
    EXPECT_EQ(generator.generate(kPrompt, options).tokens, all);
  };
  model_.change_config(fmt::format(R"({{"eos_token_id": {}}})", all[9]));
  expect_end_at(all[9]);
  model_.write("generation_config.json", fmt::format(R"({{"eos_token_id": [500, {}]}})", all[0]));
  expect_end_at(all[0]);
}

TEST_P(GeneratorTest, EndsBeforeAStopStringOfSeveralTokens) {
  Generator generator = load();
  const Completion whole = generator.generate(kPrompt, seeded());
  const std::string stop = generator.tokenizer().decode(std::span(whole.tokens).subspan(10, 4),
                                                        {.skip_special_tokens = true});
  std::string streamed;
  GenerateOptions options = seeded();
  options.stop = {"never", stop};
  options.on_text = [&](std::string_view text) { streamed += text; };
  const Completion cut = generator.generate(kPrompt, options);
  EXPECT_EQ(cut.text, whole.text.substr(0, whole.text.find(stop)));
  EXPECT_EQ(streamed, cut.text);
  EXPECT_EQ(cut.finish_reason, FinishReason::stop);

  options.stop = {whole.text + "more"};
  EXPECT_EQ(generator.generate(kPrompt, options).text, whole.text);
}

TEST_P(GeneratorTest, AChatEndsItsTurnAndKeepsItsCache) {
  Generator generator = load();
  std::vector<Message> messages{{"user", "Hi"}};
  // Almost uniform, so the end of the turn comes up.
  const Completion first = generator.chat(messages, {.temperature = 100, .seed = 3});
  EXPECT_EQ(first.prompt_tokens, 19);
  EXPECT_EQ(first.tokens.back(), TinyModel::kEndOfTurn);
  EXPECT_EQ(first.finish_reason, FinishReason::stop);

  messages.push_back({"assistant", first.text});
  messages.push_back({"user", "Go on"});
  const Completion second = generator.chat(messages, seeded(5));
  EXPECT_GT(second.cached_tokens, first.prompt_tokens);
  EXPECT_EQ(second.tokens, load().chat(messages, seeded(5)).tokens);
}

TEST_P(GeneratorTest, OutlivesACallbackThatCancelsThrowsOrCallsBack) {
  Generator generator = load();
  const std::vector<TokenId> expected = generator.generate(kPrompt, seeded()).tokens;
  std::atomic<bool> cancel = false;
  GenerateOptions options = seeded();
  options.cancel = &cancel;

  options.on_text = [](std::string_view) { throw std::logic_error("mine"); };
  EXPECT_THROW(generator.generate(kPrompt, options), std::logic_error);
  EXPECT_EQ(generator.generate(kPrompt, seeded()).tokens, expected);

  options.on_text = [&](std::string_view) { generator.generate(kPrompt); };
  EXPECT_ERROR(generator.generate(kPrompt, options), "one call at a time");

  options.on_text = [&](std::string_view) { cancel = true; };
  const Completion cancelled = generator.generate(kPrompt, options);
  EXPECT_EQ(cancelled.finish_reason, FinishReason::cancelled);
  EXPECT_THAT(cancelled.tokens, ElementsAre(expected[0]));
  EXPECT_EQ(generator.generate(kPrompt, seeded()).tokens, expected);
}

TEST_P(GeneratorTest, StopsWhenTheContextIsFull) {
  const Completion reply = load({.context = 64}).generate(kPrompt, seeded(1000));
  EXPECT_EQ(reply.tokens.size() + kPrompt.size(), 64U);
  EXPECT_EQ(reply.finish_reason, FinishReason::length);
}

TEST_P(GeneratorTest, WarnsOfAShortenedContext) {
  const Warnings warnings;
  EXPECT_EQ(load({.kv_memory = 256 << 10}).context(), 128);
  EXPECT_THAT(warnings.messages, ElementsAre(HasSubstr("shortened from 512 to 128 tokens")));
}

TEST_P(GeneratorTest, RefusesBadRequestsAndCarriesOn) {
  using Ids = std::vector<TokenId>;
  Generator generator = load({.context = 30});
  EXPECT_ERROR(generator.generate(""), "the prompt is empty");
  EXPECT_ERROR(generator.generate(Ids{1, 128}), "token id 128 is out of range");
  EXPECT_ERROR(generator.generate(Ids{-1}), "token id -1 is out of range");
  EXPECT_ERROR(generator.generate(Ids(30, 1)), "30 tokens leaves no room");
  const std::pair<GenerateOptions, const char*> cases[] = {
      {{.max_tokens = 0}, "max_tokens"},
      {{.temperature = -1}, "temperature"},
      {{.temperature = NAN}, "temperature"},
      {{.top_k = -2}, "top_k"},
      {{.top_p = 1.5F}, "top_p"},
      {{.min_p = -0.5F}, "min_p"},
      {{.repeat_penalty = 0}, "repeat_penalty"},
      {{.stop = {""}}, "stop string"}};
  for (const auto& entry : cases)
    EXPECT_ERROR(generator.generate(kPrompt, entry.first), entry.second);
  EXPECT_EQ(generator.generate(Ids(29, 127)).tokens.size(), 1U);
}

TEST_P(GeneratorTest, RefusesBadLimits) {
  EXPECT_ERROR(load({.context = -1}), "context: expected 2 to");
  EXPECT_ERROR(load({.kv_memory = -1}), "kv_memory");
  EXPECT_ERROR(load({.context = 500, .kv_memory = 128 << 10}), "set a context of at most 64");
}

TEST_P(GeneratorTest, ReportsDamagedWeights) {
  TensorMap tensors = model_.tensors();
  tensors["model.norm.weight"] = tensors["model.norm.weight"] * NAN;
  model_.save(tensors);
  EXPECT_ERROR(load().generate(kPrompt), "not finite in f32; its weights may be damaged");
}

TEST_P(GeneratorTest, WorksWithoutItsOptionalFiles) {
  const auto expect_only_chat_fails = [&](const char* message) {
    Generator generator = load();
    EXPECT_ERROR(generator.chat({{"user", "Hi"}}), message);
    EXPECT_EQ(generator.generate(kPrompt, seeded(2)).tokens.size(), 2U);
  };
  model_.write("chat_template.jinja", "{% for");
  expect_only_chat_fails("template");
  std::filesystem::remove(model_.path("chat_template.jinja"));
  expect_only_chat_fails("template");
  model_.write("tokenizer_config.json", "{");
  EXPECT_ERROR(load(), "tokenizer_config.json");  // It has a say in the ids.

  std::filesystem::remove(model_.path("tokenizer_config.json"));
  std::filesystem::remove(model_.path("tokenizer.json"));
  Generator generator = load();
  EXPECT_ERROR(generator.generate(kPrompt), "has no tokenizer.json");
  EXPECT_ERROR(generator.generate(std::vector{5}, {.stop = {"a"}}), "has no tokenizer.json");
  const Completion reply = generator.generate(std::vector{5}, seeded(2));
  EXPECT_EQ(reply.tokens.size(), 2U);
  EXPECT_EQ(reply.text, "");
}

TEST_P(GeneratorTest, ABatchGivesWhatEachPromptGivesAlone) {
  Generator generator = load();
  const std::vector<std::string> prompts{"a", std::string(kPrompt), std::string(70, 'b'), "cd",
                                         "e"};
  std::vector<std::string> streamed(prompts.size());
  std::vector<std::size_t> order;
  GenerateOptions options{.max_tokens = 8};
  options.on_event = [&](const ReplyEvent& event) {
    streamed.at(event.index) += event.text;
    order.push_back(event.index);
  };
  const std::vector<Completion> replies = generator.generate_batch(prompts, options);
  EXPECT_FALSE(std::ranges::is_sorted(order)) << "the replies were made one after another";
  Generator alone = load();
  for (std::size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_EQ(replies.at(i).tokens, alone.generate(prompts[i], {.max_tokens = 8}).tokens);
    EXPECT_EQ(replies[i].text, streamed[i]);
  }
  EXPECT_EQ(generator.generate(kPrompt, {.max_tokens = 8}).tokens, replies[1].tokens);
  EXPECT_EQ(generator.chat_batch({{{"user", "Hi"}}, {{"user", "Ho"}}}, {.max_tokens = 4})[1].tokens,
            alone.chat({{"user", "Ho"}}, {.max_tokens = 4}).tokens);

  const auto twins = generator.generate_batch({"a", "a"}, seeded(8));
  EXPECT_EQ(twins[0].tokens, alone.generate("a", seeded(8)).tokens);
  EXPECT_NE(twins[0].tokens, twins[1].tokens);
}

TEST_P(GeneratorTest, BracedIdsAreNoTexts) {
  const auto replies = load().generate_batch({{40, 41, 42}, {43, 44}}, {.max_tokens = 1});
  EXPECT_EQ(replies.at(0).prompt_tokens, 3);
  EXPECT_EQ(replies.at(1).prompt_tokens, 2);
  EXPECT_ERROR(load().generate_batch({{1, 2, 300}}), "300");
}

TEST_P(GeneratorTest, ABatchMayHaveAnySizeAndBeCancelled) {
  Generator generator = load({.context = 16});
  EXPECT_TRUE(generator.chat_batch({}).empty());
  const std::vector<std::string> prompts(600, "a");
  const auto replies = generator.generate_batch(prompts, {.max_tokens = 1});
  EXPECT_EQ(replies.at(599).tokens, replies[0].tokens);

  std::atomic<bool> cancel = false;
  const auto cut = generator.generate_batch(
      prompts, {.cancel = &cancel, .on_event = [&](const ReplyEvent&) { cancel = true; }});
  EXPECT_EQ(std::ranges::count(cut, FinishReason::cancelled, &Completion::finish_reason), 600);
  EXPECT_EQ(generator.generate("a", {.max_tokens = 1}).tokens, replies[0].tokens);
}

TEST_P(GeneratorTest, HoldsAReplyToASchemaOrACall) {
  Generator generator = load();
  GenerateOptions options = seeded(100);
  options.json_schema = R"({"enum": ["yes", "no"]})";
  EXPECT_THAT(generator.generate(kPrompt, options).content, testing::AnyOf(R"("yes")", R"("no")"));

  options = seeded(100);
  options.tools = {{"f"}, {"g", "", R"({"const": {"a": 1}})"}};
  options.tool_choice = "g";
  const Completion reply = generator.chat({{"user", "Hi"}}, options);
  EXPECT_EQ(reply.finish_reason, FinishReason::tool_calls);
  EXPECT_EQ(reply.content, "");
  ASSERT_EQ(reply.message().tool_calls.size(), 1U);
  EXPECT_EQ(reply.tool_calls[0].name, "g");
  EXPECT_EQ(Json::parse(reply.tool_calls[0].arguments), Json::parse(R"({"a": 1})"));
}

TEST_P(GeneratorTest, NamesWhatIsWrongWithABatchAToolOrASchema) {
  Generator generator = load();
  EXPECT_ERROR(generator.generate_batch({"a", ""}),
               "prompt 1 of the batch: generate: the prompt is");
  EXPECT_ERROR(generator.generate_batch({"a", "b"}, {.on_text = [](auto) {}}), "use on_event");
  EXPECT_ERROR(generator.generate("a", {.tools = {{"f"}}}), "need a chat template");
  const std::pair<GenerateOptions, const char*> cases[] = {
      {{.json_schema = "{"}, "json_schema"},
      {{.json_schema = R"({"type": "cat"})"}, "json_schema: "},
      {{.tools = {{"f", "", "[]"}}}, "tools[0].parameters: expected a JSON Schema"},
      {{.tools = {{"f"}, {"f"}}}, "as is another tool's"},
      {{.tools = {{"f"}}}, "tools is not supported for this model"},
      {{.tools = {{"f"}}, .tool_choice = "g"}, R"(or a tool's name, but got "g")"},
      {{.tool_choice = "required"}, "there are no tools"}};
  for (const auto& entry : cases) {
    EXPECT_ERROR(generator.chat({{"user", "Hi"}}, entry.first), entry.second);
  }
}

/// Each token alone decides the next.
struct Bigram : Model {
  explicit Bigram(const Weights& weights)
      : Model({.context = 64}), table(weights.tensor("table", {128, 128})) {}
  Tensor forward(const Batch& batch) const override { return index_select(table, 0, batch.ids); }
  Tensor logits(const Tensor& hidden) const override { return hidden; }

  Tensor table;
};

TEST_P(GeneratorTest, RunsAModelInMemoryAsItWasTrained) {
  const Weights weights = Weights::random({device(), DType::f32, /*trainable=*/true});
  const Bigram trained(weights);
  const NoGrad updating;
  std::vector<float> successors(128 * 128);
  for (std::size_t id = 0; id < 127; ++id) successors[id * 128 + id + 1] = 1;
  trained.table.copy_(Tensor::from(successors, {128, 128}, device()));

  const ModelParts parts{.build = [](const Weights& own) { return std::make_unique<Bigram>(own); },
                         .weights = weights,
                         .tokenizer = Tokenizer(model_.name()),
                         .end_tokens = {'f'}};
  Generator generator(parts);
  trained.table.fill_(0);
  EXPECT_EQ(generator.generate("a").text, "bcde");
  EXPECT_ERROR(generator.chat({{"user", "Hi"}}), "was given no chat template");
  EXPECT_ERROR(Generator(parts, {.dtype = DType::f16}), "goes by its Weights");
}

ON_EVERY_DEVICE(GeneratorTest);

TEST(Generator, NamesWhatIsWrongWithAModel) {
  TinyModel model;
  const auto load = [](const std::string& name) { Generator(name, {.device = Device::cpu()}); };
  load(model.path("model.safetensors").string());

  model.change_config(R"({"intermediate_size": 161})");
  EXPECT_ERROR(load(model.name()), "has shape [160, 96], but the config implies [161, 96]");
  model.change_config(R"({"intermediate_size": 160, "num_hidden_layers": 3})");
  EXPECT_ERROR(load(model.name()), R"(no tensor "model.layers.2.input_layernorm.weight")");
  std::filesystem::resize_file(model.path("model.safetensors"), 100'000);
  EXPECT_ERROR(load(model.name()), "model.safetensors");
  model.write("model.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_ERROR(load(model.name()), "Git LFS pointer");
  std::filesystem::remove(model.path("model.safetensors"));
  EXPECT_ERROR(load(model.name()), "has no model.safetensors");
  model.write("model.safetensors.index.json", R"({"weight_map": {"a": "part-1.safetensors"}})");
  EXPECT_ERROR(load(model.name()), "part-1.safetensors");
  model.change_config(R"({"model_type": "mamba"})");
  EXPECT_ERROR(load(model.name()), "mamba");
  model.write("model.gguf", "GGUF");
  EXPECT_ERROR(load(model.path("model.gguf").string()), "the file is truncated");
  std::filesystem::remove(model.path("config.json"));
  EXPECT_ERROR(load(model.name()), "has no config.json");
}

}  // namespace
}  // namespace wick
