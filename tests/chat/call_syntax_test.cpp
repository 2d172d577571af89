#include "chat/call_syntax.h"

#include <random>

#include "../grammar/walker.h"
#include "chat/call_syntaxes.h"
#include "chat/chat_template.h"
#include "chat/conversation.h"
#include "chat/reply_plan.h"
#include "core/fail.h"
#include "core/files.h"
#include "support/tiny_model.h"

namespace wick {
namespace {

ChatTemplate with_template(const test::TinyModel& model, const std::string& template_name) {
  const auto source = test::test_data() / "chat-templates" / (template_name + ".jinja");
  model.write("chat_template.jinja", read_file(source, 1 << 20));
  return ChatTemplate(model.name());
}

struct TemplateCase {
  std::string name;
  const CallSyntax* calls;
  const ReasoningSyntax* reasoning;
  /// What the template writes around the assistant's reply.
  std::string start, end;
  unsigned most_calls = 3;
};

std::vector<TemplateCase> templates_with_calls() {
  const std::string start = "<|im_start|>assistant", end = "<|im_end|>";
  const std::string llama_start = "assistant<|end_header_id|>";
  return {
      {"Qwen-Qwen2.5-7B-Instruct", &kHermesCalls, nullptr, start, end},
      {"Qwen-Qwen3-0.6B", &kHermesCalls, &kThinkTags, start, end},
      {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", &kHermesCalls, nullptr, start, end},
      {"meta-llama-Llama-3.1-8B-Instruct", &kLlamaCalls, nullptr, llama_start, "<|eot_id|>", 1},
      {"meta-llama-Llama-3.2-3B-Instruct", &kLlamaCalls, nullptr, llama_start, "<|eot_id|>", 1},
      {"Qwen3-Coder", &kQwenXmlCalls, nullptr, start, end},
      {"Qwen3.5-4B", &kQwenXmlCalls, &kThinkTags, start, end},
      {"Qwen3.8-27B", &kQwenXmlCalls, &kThinkTags, start, end},
      {"Nemotron-3.5-Lightning", &kQwenXmlCalls, &kThinkTags, start, end},
      {"openai-gpt-oss-120b", &kHarmonyCalls, &kHarmonyChannels, "<|start|>assistant", "<|call|>",
       1},
      {"google-gemma-4-E2B-it", &kGemmaCalls, &kGemmaThoughts, "<|turn>model", "<|tool_response>"},
      {"google-gemma-4-31B-it", &kGemmaCalls, &kGemmaThoughts, "<|turn>model", "<|tool_response>"},
      {"Mistral-Small-3.2-24B-Instruct-2506", &kMistralCalls, nullptr, "[/INST]", "<|end|>"},
      {"mistralai-Mistral-Nemo-Instruct-2407", &kMistralNemoCalls, nullptr, "[/INST]", "<|end|>"},
      {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", &kDeepSeekV3Calls, nullptr, "<｜Assistant｜>",
       "<｜end▁of▁sentence｜>"},
      {"GLM-5.3-Flash", &kGlmCalls, &kThinkTags, "<|assistant|>", "<|observation|>"},
  };
}

constexpr std::array kToolNames{"get", "get_all", "files.read-1"};
const OrderedJson kParameters = OrderedJson::parse(R"({"type": "object", "properties": {
  "text": {"type": "string", "description": ""}, "count": {"type": "integer", "description": ""},
  "ratio": {"type": "number", "description": ""}, "is-on": {"type": "boolean", "description": ""},
  "list": {"type": "array", "description": "", "items": {"type": "string"}},
  "map": {"type": "object", "description": ""}}})");

OrderedJson random_arguments(std::mt19937& random) {
  const auto text = [&] {
    constexpr auto kPieces = std::to_array<std::string_view>(
        {"a", "12", "true", " ", "\n", "\t", "\"", "'", "\\", "{", "}", "]", ",", ":", "<b>", "é"});
    std::string joined;
    for (auto left = random() % 5; left > 0; --left) joined += kPieces[random() % kPieces.size()];
    return joined;
  };
  const OrderedJson all{{"text", text()},
                        {"count", static_cast<int>(random() % 200) - 100},
                        {"ratio", static_cast<double>(random() % 64) / 8},
                        {"is-on", random() % 2 == 0},
                        {"list", OrderedJson::array({text(), text()})},
                        {"map", {{"inner key", text()}, {"deep", {{"on", true}}}}}};
  OrderedJson some = OrderedJson::object();
  for (const auto& [key, value] : all.items()) {
    if (random() % 2 == 0) some[key] = value;
  }
  return some;
}

OrderedJson tool_request() {
  OrderedJson request = OrderedJson::parse(R"({"messages": [{"role": "user", "content": "Query"}],
                                               "chat_template_kwargs": {"enable_thinking": true}})");
  for (const char* name : kToolNames) {
    const OrderedJson function{{"name", name}, {"description", "-"}, {"parameters", kParameters}};
    request["tools"].push_back({{"type", "function"}, {"function", function}});
  }
  return request;
}

/// Each with a name and arguments.
OrderedJson random_calls(std::mt19937& random, unsigned most) {
  OrderedJson calls;
  for (auto left = 1 + random() % most; left > 0; --left) {
    calls.push_back({{"name", kToolNames[random() % kToolNames.size()]},
                     {"arguments", random_arguments(random)}});
  }
  return calls;
}

/// Byte by byte, since any token's edge is that of a byte.
void expect_to_read(const std::string& reply, const CallSyntax& syntax, const OrderedJson& calls,
                    const ReasoningSyntax* reasoning = nullptr, const std::string& thought = "") {
  CallRules rules{.syntax = syntax};
  for (const char* name : kToolNames) rules.tools[name] = kParameters;
  ReplyReader reader({{reasoning}, std::make_shared<const CallRules>(rules)});
  ReplyParts parts;
  for (const char& c : reply) {
    const auto finish = &c == &reply.back() ? std::optional(FinishReason::stop) : std::nullopt;
    for (const ReplyEvent& event : reader.add({&c, 1}, finish)) parts.add(event);
  }
  Json found;
  for (const ToolCall& call : parts.calls) {
    found.push_back({{"name", call.name}, {"arguments", Json::parse(call.arguments)}});
  }
  EXPECT_EQ(found.dump(), Json::parse(calls.dump()).dump()) << reply;
  EXPECT_EQ(parts.reasoning, thought) << reply;
  EXPECT_EQ(parts.content, "") << reply;
}

TEST(CallSyntaxes, ReadWhatTheRealTemplatesWrite) {
  REQUIRE_TEST_DATA();
  const test::TinyModel model;
  const Tokenizer tokenizer(model.name());
  std::mt19937 random(7);
  for (const TemplateCase& family : templates_with_calls()) {
    SCOPED_TRACE(family.name);
    const ChatTemplate chat = with_template(model, family.name);
    const std::string question = tool_request().dump();
    ASSERT_EQ(make_reply_prompt(chat, tokenizer, Conversation(question)).calls, family.calls);

    for (int round = 0; round < 20; ++round) {
      OrderedJson request = tool_request(), answer{{"role", "assistant"}};
      const std::string thought = family.reasoning != nullptr ? "Hm, a < b." : "";
      if (!thought.empty()) answer["reasoning_content"] = thought;
      const OrderedJson calls = random_calls(random, family.most_calls);
      for (const OrderedJson& call : calls) {
        answer["tool_calls"].push_back(
            {{"id", "abcdefghi"}, {"type", "function"}, {"function", call}});
      }
      request["messages"].push_back(answer);
      request["add_generation_prompt"] = false;
      std::string reply = chat.render_request(request.dump());
      reply.erase(0, reply.find(family.start, reply.find("Query")) + family.start.size());
      reply = reply.substr(0, reply.find(family.end));
      expect_to_read(reply, *family.calls, calls, family.reasoning, thought);
    }
  }
}

// The test data has no template that prints calls in these syntaxes.

std::string deepseek_v31_reply(const OrderedJson& calls) {
  std::string text = "<｜tool▁calls▁begin｜>";
  for (const OrderedJson& call : calls) {
    text += fmt::format("<｜tool▁call▁begin｜>{}<｜tool▁sep｜>{}<｜tool▁call▁end｜>",
                        call["name"].get<std::string>(), call["arguments"].dump());
  }
  return text + "<｜tool▁calls▁end｜>";
}

std::string deepseek_v32_reply(const OrderedJson& calls) {
  std::string text = "\n\n<｜DSML｜function_calls>\n";
  for (const OrderedJson& call : calls) {
    text += fmt::format("<｜DSML｜invoke name={}>\n", call["name"].dump());
    for (const auto& [key, value] : call["arguments"].items()) {
      text += fmt::format("<｜DSML｜parameter name=\"{}\" string=\"{}\">{}</｜DSML｜parameter>\n",
                          key, value.is_string(),
                          value.is_string() ? value.get<std::string>() : value.dump());
    }
    text += "</｜DSML｜invoke>\n";
  }
  return text + "</｜DSML｜function_calls>";
}

std::string lfm_reply(const OrderedJson& calls) {
  std::vector<std::string> written;
  for (const OrderedJson& call : calls) {
    std::vector<std::string> arguments;
    for (const auto& [key, value] : call["arguments"].items()) {
      const char* const truth = value == true ? "True" : "False";
      arguments.push_back(fmt::format("{}={}", key, value.is_boolean() ? truth : value.dump()));
    }
    written.push_back(fmt::format("{}({})", call["name"].get<std::string>(), listed(arguments)));
  }
  return fmt::format("<|tool_call_start|>[{}]<|tool_call_end|>", listed(written));
}

TEST(CallSyntaxes, ReadRandomCallsOfTheOtherFamilies) {
  std::mt19937 random(11);
  for (int round = 0; round < 20; ++round) {
    const OrderedJson calls = random_calls(random, 3);
    expect_to_read(deepseek_v31_reply(calls), kDeepSeekV31Calls, calls);
    expect_to_read(deepseek_v32_reply(calls), kDeepSeekV32Calls, calls);
    expect_to_read(lfm_reply(calls), kLfmCalls, calls);
    expect_to_read(fmt::format("<|tool_call|>{}<|/tool_call|>", calls.dump()), kPhiCalls, calls);
  }
}

TEST(CallSyntaxes, KimiSeesItsCallsUnderIdsThatNameThem) {
  const test::TinyModel model;
  model.write("chat_template.jinja",
              "{{ tools | tojson }}{% for m in messages %}{{ m.tool_call_id }}={{ m.content }};"
              "{% for call in m.tool_calls %}<|tool_calls_section_begin|>{{ call.id }}"
              "<|tool_call_argument_begin|>{% endfor %}{% endfor %}");
  const std::vector<Message> messages{
      {.role = "assistant", .tool_calls = {{"f", "{}", "a"}, {"g", "{}", "b"}}},
      {.role = "tool", .content = "G", .tool_call_id = "b"}};
  const ChatPrompt prompt = make_reply_prompt(ChatTemplate(model.name()), Tokenizer(model.name()),
                                              Conversation(messages, {{.name = "f"}}));
  EXPECT_EQ(prompt.calls, &kKimiCalls);
  EXPECT_THAT(prompt.text, testing::HasSubstr("begin|>functions.f:0<|"));
  EXPECT_THAT(prompt.text, testing::EndsWith("functions.g:1=G;"));
}

TEST(CallSyntaxes, AreNotFoundInOtherTemplates) {
  REQUIRE_TEST_DATA();
  const test::TinyModel model;
  const std::string question = tool_request().dump();
  for (const char* name : {"google-gemma-2-2b-it", "microsoft-Phi-3.5-mini-instruct"}) {
    const ChatPrompt prompt = make_reply_prompt(with_template(model, name), Tokenizer(model.name()),
                                                Conversation(question));
    EXPECT_EQ(prompt.calls, nullptr) << name;
    EXPECT_EQ(prompt.reasoning, Reasoning{}) << name;
  }
}

TEST(CallSyntaxes, ReadWhateverTheirMasksAllow) {
  test::Walker walker(test::bytes_and({}));
  std::mt19937 random(3);
  for (const CallSyntax* syntax : kCallSyntaxes) {
    const grammar::ReplyForm form = syntax->form("get", kParameters);
    const Reasoning reasoning{syntax == &kHarmonyCalls ? &kHarmonyChannels : nullptr};
    for (int round = 0; round < 5; ++round) {
      std::string reply;
      const std::vector<TokenId> ids = walker.walk(*walker.compile(form), random).value();
      for (const TokenId id : ids) reply += walker.bytes(id);
      ReplyParser parser(
          reasoning, std::make_shared<const CallRules>(CallRules{*syntax, {{"get", kParameters}}}));
      ReplyParts parts;
      parser.push(reply, parts);
      parser.finish(parts);
      const std::size_t start = reply.find(form.prefix) + form.prefix.size();
      const ToolCall call{"get", reply.substr(start, reply.size() - start - form.suffix.size())};
      EXPECT_TRUE(parts == ReplyParts{.calls = {call}}) << reply;
    }
  }
}

TEST(CallSyntaxes, ThePromptMayOpenOrCloseTheReasoning) {
  EXPECT_EQ(reasoning_after("<think>assistant\n", kThinkTags), Reasoning{&kThinkTags});
  EXPECT_EQ(reasoning_after("assistant\n<think>\n", kThinkTags), (Reasoning{&kThinkTags, true}));
  EXPECT_EQ(reasoning_after("assistant\n<think>\n\n</think>\n\n", kThinkTags), Reasoning{});
}

TEST(ReplyPlans, CloseTheReasoningAtItsBudget) {
  const test::TinyModel model;
  const ReplyPlan plan({.reasoning_budget = 3}, {.reasoning = {&kThinkTags}},
                       std::make_shared<const TokenTables>(Tokenizer(model.name())));
  const std::unique_ptr<TokenConstraint> constraint = plan.constraint({});
  std::string reply;
  for (const char wanted : std::string_view("<think>aaaaaaaaaaaaaa")) {
    std::array<std::uint32_t, test::TinyModel::kVocabulary / 32> mask{};
    constraint->fill_mask(mask);
    TokenId token = static_cast<unsigned char>(wanted);
    while ((mask.at(token / 32) >> token % 32 & 1U) == 0) token = (token + 1) % 128;
    constraint->accept(token);
    reply += static_cast<char>(token);
  }
  EXPECT_EQ(reply, "<think>aaa</think>aaa");
}

TEST(ReplyPlans, NameTheEndsOfTheFirstMessageAndTheLast) {
  const ReplyPlan plan({}, {.end_of_turn = 2}, nullptr);
  const std::vector<TokenId> prompt{2, 9, 2, 9, 2, 9, 3, 9}, own{3};
  EXPECT_THAT(plan.message_ends(prompt, own), testing::ElementsAre(3, 7));
  EXPECT_THAT(plan.message_ends(std::span(prompt).first(4), {}), testing::ElementsAre(3));
}

}  // namespace
}  // namespace wick
