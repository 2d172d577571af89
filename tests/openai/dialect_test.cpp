#include "server/openai/dialect.h"

#include "core/files.h"
#include "support/tiny_model.h"

namespace wick::server::openai {
namespace {

Dialect dialect_of(const std::string& template_name) {
  const test::TinyModel model;
  const auto source = test::test_data() / "chat-templates" / (template_name + ".jinja");
  model.write("chat_template.jinja", read_file(source, 1 << 20));
  return {ChatTemplate(model.name()), Tokenizer(model.name())};
}

TEST(Dialects, AreRecognisedFromRealTemplates) {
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
    const Dialect dialect = dialect_of(expected.name);
    EXPECT_EQ(dialect.calls.value_or(CallSyntax{}).open, expected.call_marker) << expected.name;
    EXPECT_EQ(dialect.reasons, expected.reasons) << expected.name;
  }
}

TEST(Dialects, ThePromptMayOpenOrCloseTheReasoning) {
  const test::TinyModel model;
  Dialect dialect(ChatTemplate(model.name()), Tokenizer(model.name()));
  EXPECT_EQ(dialect.reasoning_after("assistant\n<think>\n"), Reasoning::none);
  dialect.reasons = true;
  EXPECT_EQ(dialect.reasoning_after("<think>assistant\n"), Reasoning::optional);
  EXPECT_EQ(dialect.reasoning_after("assistant\n<think>\n"), Reasoning::opened_by_prompt);
  EXPECT_EQ(dialect.reasoning_after("assistant\n<think>\n\n</think>\n\n"), Reasoning::none);
}

}  // namespace
}  // namespace wick::server::openai
