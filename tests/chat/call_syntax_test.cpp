#include "chat/call_syntax.h"

#include "chat/chat_template.h"
#include "chat/conversation.h"
#include "chat/reply_plan.h"
#include "core/files.h"
#include "support/tiny_model.h"

namespace wick {
namespace {

ChatTemplate with_template(const test::TinyModel& model, const std::string& template_name) {
  const auto source = test::test_data() / "chat-templates" / (template_name + ".jinja");
  model.write("chat_template.jinja", read_file(source, 1 << 20));
  return ChatTemplate(model.name());
}

TEST(CallSyntaxes, AreRecognisedFromRealTemplates) {
  REQUIRE_TEST_DATA();
  struct Case {
    std::string name;
    std::string_view call_marker;
    bool reasons;
  };
  for (const Case& expected : std::vector<Case>{
           {"Qwen-Qwen2.5-7B-Instruct", "<tool_call>", false},
           {"Qwen-Qwen3-0.6B", "<tool_call>", true},
           {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "<tool_call>", false},
           {"meta-llama-Llama-3.1-8B-Instruct", "<|python_tag|>", false},
           {"meta-llama-Llama-3.2-3B-Instruct", "<|python_tag|>", false},
           {"deepseek-ai-DeepSeek-R1-Distill-Qwen-32B", "", true},
           {"Qwen3-Coder", "", false},
           {"Qwen3.5-4B", "", true},
           {"mistralai-Mistral-Nemo-Instruct-2407", "", false},
           {"google-gemma-2-2b-it", "", false},
           {"openai-gpt-oss-120b", "", false},
       }) {
    const test::TinyModel model;
    const ChatTemplate chat = with_template(model, expected.name);
    const Tokenizer tokenizer(model.name());
    const Conversation question(R"({"messages": [{"role": "user", "content": "Hi"}], "tools": [],
                                    "chat_template_kwargs": {"enable_thinking": true}})");
    const ChatPrompt prompt = make_prompt(chat, tokenizer, question);
    EXPECT_EQ(prompt.calls ? prompt.calls->open : "", expected.call_marker) << expected.name;
    EXPECT_EQ(prompt.reasoning != Reasoning::none, expected.reasons) << expected.name;
  }
}

TEST(CallSyntaxes, ThePromptMayOpenOrCloseTheReasoning) {
  EXPECT_EQ(reasoning_after("<think>assistant\n"), Reasoning::optional);
  EXPECT_EQ(reasoning_after("assistant\n<think>\n"), Reasoning::opened_by_prompt);
  EXPECT_EQ(reasoning_after("assistant\n<think>\n\n</think>\n\n"), Reasoning::none);
}

TEST(ReplyPlans, NameTheEndsOfTheFirstMessageAndTheLast) {
  const ReplyPlan plan({}, {.end_of_turn = 2}, nullptr);
  const std::vector<TokenId> prompt{2, 9, 2, 9, 2, 9, 3, 9}, own{3};
  EXPECT_THAT(plan.message_ends(prompt, own), testing::ElementsAre(3, 7));
  EXPECT_THAT(plan.message_ends(std::span(prompt).first(4), {}), testing::ElementsAre(3));
}

}  // namespace
}  // namespace wick
