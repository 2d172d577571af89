#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "server/openai/chat_fields.h"
#include "server/openai/completion_request.h"
#include "server/route.h"
#include "tasks/generate/generation_service.h"

namespace wick::server::openai {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<TokenId>;

const RequestRules kRules{.defaults = {.end_tokens = {2}}, .vocabulary = 100, .max_choices = 4};

/// `fields` add to those that a request needs, or replace them.
ChatRequest chat(const std::string& fields) {
  return read_chat(Body(R"({"messages": [{"role": "user", "content": "Hi"}], )" + fields + "}"),
                   kRules);
}

CompletionRequest completion(const std::string& fields, const RequestRules& rules = kRules) {
  return {Body(R"({"prompt": "Hi", )" + fields + "}"), rules};
}

void expect_refusal(const auto& read, const std::string& fields, const std::string& param) {
  try {
    read(fields);
    ADD_FAILURE() << "accepted " << fields;
  } catch (const ApiError& error) {
    EXPECT_EQ(error.status, 400) << fields;
    EXPECT_EQ(error.field, param) << fields;
    EXPECT_THAT(error.what(), HasSubstr(param));
  }
}

using Refusals = std::vector<std::pair<std::string, std::string>>;
const auto kReadCompletion = [](const std::string& fields) { completion(fields); };

TEST(Requests, LengthsDefaultToOpenAis) {
  EXPECT_EQ(completion(R"("n": 1)").options.request.max_tokens, 16);
  EXPECT_EQ(chat(R"("n": 1)").options.request.max_tokens, std::nullopt);
}

TEST(Requests, SamplingComesFromTheRequestThenTheFlagsThenTheModel) {
  RequestRules rules = kRules;
  const auto settings = [&](const std::string& fields) {
    const Sampling sampling = completion(fields, rules).options.request.sampling;
    return std::tuple(sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p);
  };
  EXPECT_EQ(settings(R"("temperature": null)"), std::tuple(0.8F, 0, 1.0F, 0.05F));
  EXPECT_EQ(settings(R"("temperature": 1.5)"), std::tuple(1.5F, 0, 1.0F, 0.0F));
  EXPECT_EQ(settings(R"("top_p": 0.5)"), std::tuple(1.0F, 0, 0.5F, 0.0F));

  rules.defaults.sampling = {.top_k = 20, .top_p = 0.75F};
  rules.defaults.stated_temperature = 0.5F;
  EXPECT_EQ(settings(R"("top_k": -1)"), std::tuple(0.5F, 0, 0.75F, 0.0F));
  rules.flags = {.temperature = 0.25F, .top_k = 5};
  EXPECT_EQ(settings(R"("top_k": 7)"), std::tuple(0.25F, 7, 0.75F, 0.0F));
}

TEST(Requests, NoTwoSetsOfNamesShareACache) {
  std::set<std::optional<std::string>> scopes;
  for (const char* names :
       {R"("n": 1)", R"("user": "ab")", R"("cache_salt": "ab")", R"("user": "null")",
        R"("user": 7)", R"("prompt_cache_key": "a", "user": "b")", R"("cache_prompt": false)"}) {
    EXPECT_TRUE(scopes.insert(chat(names).options.request.cache_scope).second) << names;
  }
  expect_refusal(kReadCompletion, R"("user": ")" + std::string(kMaxCacheNameBytes, 'a') + '"',
                 "user");
}

TEST(Requests, ChoicesHaveDistinctRepeatableSeeds) {
  std::set<std::uint64_t> seeds;
  for (const std::string seed : {"-2", "0", "1", "2", "0", "18446744073709551614"}) {
    const ReplyOptions options = completion(R"("seed": )" + seed).options;
    for (std::size_t index = 0; index < 4; ++index)
      seeds.insert(nth_request(options.request, index, {}).seed);
  }
  EXPECT_EQ(seeds.size(), 4U * 4U);
  for (const char* unseeded : {R"("n": 1)", R"("seed": -1)"}) {
    EXPECT_NE(completion(unseeded).options.request.seed, completion(unseeded).options.request.seed);
  }
}

TEST(Requests, IgnoringEosKeepsTheClientsOwnEndTokens) {
  EXPECT_THAT(chat(R"("stop_token_ids": [7])").options.request.end_tokens, ElementsAre(7, 2));
  EXPECT_THAT(chat(R"("stop_token_ids": [7], "ignore_eos": true)").options.request.end_tokens,
              ElementsAre(7));
}

TEST(Requests, PromptsTakeFourForms) {
  using Prompts = std::vector<CompletionRequest::Prompt>;
  EXPECT_EQ(completion(R"("prompt": "a")").prompts, Prompts{"a"});
  EXPECT_EQ(completion(R"("prompt": ["a", "b"])").prompts, (Prompts{"a", "b"}));
  EXPECT_EQ(completion(R"("prompt": [1, 2.0])").prompts, (Prompts{Ids{1, 2}}));
  EXPECT_EQ(completion(R"("prompt": [[1], [2, 3]])").prompts, (Prompts{Ids{1}, Ids{2, 3}}));
}

TEST(Requests, HarmlessFieldsAndNeutralValuesPass) {
  EXPECT_NO_THROW(completion(R"("user": "u", "suffix": "", "best_of": 2, "n": 2, "novel": null,
                                "length_penalty": 1.0, "echo": true, "logprobs": null)"));
  EXPECT_NO_THROW(chat(R"("metadata": {"a": "b"}, "store": true, "modalities": ["text"],
                          "tools": [], "tool_choice": "auto", "top_logprobs": 0, "stop": [])"));
}

TEST(Requests, UnknownFieldsPass) {
  EXPECT_NO_THROW(completion(R"("keep_alive": "5m", "reasoning_effort": "low")"));
  EXPECT_NO_THROW(chat(R"("chat_id": 7, "options": {"a": []}, "reasoning_effort": "low")"));
}

TEST(Requests, MinusOneTokensAndEmptyStopStringsSetNoLimit) {
  EXPECT_EQ(completion(R"("max_tokens": -1)").options.request.max_tokens, std::nullopt);
  EXPECT_EQ(chat(R"("max_completion_tokens": -1)").options.request.max_tokens, std::nullopt);
  EXPECT_TRUE(chat(R"("stop": "")").options.stop.empty());
  EXPECT_THAT(completion(R"("stop": ["", "a"])").options.stop, ElementsAre("a"));
}

TEST(Requests, LlamaCppsNamesAreHonoured) {
  const Request request = chat(R"("n_predict": 3, "repeat_penalty": 1.5)").options.request;
  EXPECT_EQ(request.max_tokens, 3);
  EXPECT_EQ(request.sampling.repeat_penalty, 1.5F);
}

TEST(Requests, SharedFieldsAreRefusedByName) {
  for (const auto& [fields, param] : Refusals{
           {R"("temperature": "hot")", "temperature"},
           {R"("temperature": 2.5)", "temperature"},
           {R"("top_p": -0.1)", "top_p"},
           {R"("presence_penalty": 3)", "presence_penalty"},
           {R"("repetition_penalty": 0)", "repetition_penalty"},
           {R"("max_tokens": 0)", "max_tokens"},
           {R"("max_tokens": 1.5)", "max_tokens"},
           {R"("max_tokens": 1e30)", "max_tokens"},
           {R"("max_tokens": true)", "max_tokens"},
           {R"("n": 5)", "n"},
           {R"("seed": "1")", "seed"},
           {R"("model": 1)", "model"},
           {R"("stream": 1)", "stream"},
           {R"("stream_options": [])", "stream_options"},
           {R"("max_tokens": -2)", "max_tokens"},
           {R"("grammar": "root ::= [a]")", "grammar"},
           {R"("stop": ["a", 1])", "stop[1]"},
           {R"("stop": ")" + std::string(kMaxStopBytes + 1, 'a') + '"', "stop"},
           {R"("stop_token_ids": [100])", "stop_token_ids[0]"},
           {R"("logit_bias": {"100": 1})", "logit_bias"},
           {R"("logit_bias": {"": 1})", "logit_bias"},
           {R"("logit_bias": {"1x": 1})", "logit_bias"},
           {R"("logit_bias": {"99999999999": 1})", "logit_bias"},
           {R"("logit_bias": {"1": 101})", "logit_bias"},
           {R"("best_of": 2)", "best_of"},
           {R"("min_tokens": 3, "max_tokens": 2)", "min_tokens"},
           {R"("guided_regex": "a")", "guided_regex"},
       }) {
    expect_refusal(chat, fields, param);
    expect_refusal(kReadCompletion, fields, param);
  }
}

TEST(Requests, CompletionFieldsAreRefusedByName) {
  for (const auto& [fields, param] : Refusals{
           {R"("prompt": null)", "prompt"},
           {R"("prompt": [1, "a"])", "prompt[1]"},
           {R"("prompt": [[1], [2, -1]])", "prompt[1][1]"},
           {R"("prompt": ["a", "b", "c", "d", "e"])", "prompt"},
           {R"("prompt": ["a", "b"], "n": 3)", "n"},
           {R"("suffix": "end")", "suffix"},
           {R"("response_format": {"type": "json_object"})", "response_format"},
           {R"("logprobs": 21)", "logprobs"},
           {R"("max_tokens": 0, "echo": false)", "max_tokens"},
       }) {
    expect_refusal(kReadCompletion, fields, param);
  }
}

const std::string kTwoTools = R"("tools": [{"type": "function", "function": {"name": "f"}},
                                           {"type": "function", "function": {"name": "g"}}])";

TEST(Requests, ChatFieldsAreRefusedByName) {
  for (const auto& [fields, param] : Refusals{
           {R"("messages": [])", "messages"},
           {R"("messages": "Hi")", "messages"},
           {R"("messages": [null])", "messages[0]"},
           {R"("messages": [{"role": "robot", "content": ""}])", "messages[0].role"},
           {R"("messages": [{"role": "user"}])", "messages[0].content"},
           {R"("messages": [{"role": "user", "content": [{"type": "image_url"}]}])",
            "messages[0].content[0].type"},
           {R"("messages": [{"role": "assistant", "audio": {}}])", "messages[0].audio"},
           {R"("messages": [{"role": "assistant", "tool_calls": [{}]}])",
            "messages[0].tool_calls[0].function.name"},
           {R"("modalities": ["text", "audio"])", "modalities"},
           {R"("top_logprobs": 2)", "top_logprobs"},
           {R"("tools": [{"type": "web_search"}])", "tools[0].type"},
           {R"("tool_choice": "required")", "tool_choice"},
           {kTwoTools + R"(, "tool_choice": {"type": "function", "function": {"name": "h"}})",
            "tool_choice"},
           {R"("response_format": {"type": "xml"})", "response_format.type"},
           {R"("response_format": {"type": "json_schema"})", "response_format.json_schema.schema"},
       }) {
    expect_refusal(chat, fields, param);
  }
}

TEST(Requests, SchemasAreLimitedAcrossChoices) {
  const std::string format = R"("response_format": {"type": "json_object", "value": {"title": ")" +
                             std::string(kMaxSchemaBytes / 4, 'a') + R"("}})";
  EXPECT_TRUE(chat(format + R"(, "n": 3)").is_structured());
  expect_refusal(chat, format + R"(, "n": 4)", "n");
}

TEST(Requests, ToolChoiceNarrowsWhatMayBeCalled) {
  const ChatRequest none = chat(kTwoTools + R"(, "tool_choice": "none")");
  EXPECT_TRUE(none.tools.empty());
  EXPECT_FALSE(none.conversation.contains("tools"));

  const ChatRequest named =
      chat(kTwoTools + R"(, "tool_choice": {"type": "function", "function": {"name": "g"}})");
  EXPECT_TRUE(named.must_call);
  EXPECT_THAT(named.tools, ElementsAre(testing::Field(&CallableTool::name, "g")));
  EXPECT_EQ(named.conversation["tools"].size(), 2U);
}

TEST(Requests, MessagesArePutAsTemplatesExpect) {
  const ChatRequest request = chat(R"("messages": [
      {"role": "developer", "content": [{"type": "refusal", "refusal": "a"}]},
      {"role": "assistant", "content": "c", "tool_calls": [], "name": "n"}])");
  EXPECT_EQ(request.conversation["messages"].dump(),
            R"([{"role":"system","content":[{"type":"text","text":"a"}]},)"
            R"({"role":"assistant","content":"c","name":"n"}])");

  const ChatRequest untyped = chat(R"("messages": [
      {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}])");
  EXPECT_EQ(untyped.conversation["messages"][0]["tool_calls"][0]["type"], "function");
}

}  // namespace
}  // namespace wick::server::openai
