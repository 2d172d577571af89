#include "chat/chat_template.h"

#include <thread>

#include "core/fail.h"
#include "support/files.h"

namespace wick {
namespace {

class ChatTemplateTest : public ::testing::Test {
 protected:
  ChatTemplate load() const { return ChatTemplate(to_string(folder_.path())); }

  ChatTemplate with_source(std::string_view source) const {
    folder_.write("chat_template.jinja", source);
    return load();
  }

  ChatTemplate with_config(std::string_view config) const {
    folder_.write("tokenizer_config.json", config);
    return load();
  }

  /// Renders a request of one message.
  std::string render_message(std::string_view source, const std::string& message) const {
    return with_source(source).render_request("[" + message + "]");
  }

  test::TempDir folder_;
  const std::vector<Message> hello_ = {{"user", "Hello"}};
};

TEST_F(ChatTemplateTest, TheTemplateFileComesBeforeTheConfig) {
  EXPECT_EQ(
      with_config(R"({"chat_template": "{{ 'config' }}", "bos_token": "<s>"})").render(hello_),
      "config");
  EXPECT_EQ(with_source("{{ bos_token }}file\n").render(hello_), "<s>file");
}

TEST_F(ChatTemplateTest, FilesMayHaveAByteOrderMarkAndWindowsLineEnds) {
  folder_.write("tokenizer_config.json", "\xEF\xBB\xBF{\r\n\"eos_token\": \"</s>\"\r\n}\r\n");
  EXPECT_EQ(with_source("\xEF\xBB\xBFone\r\n{{ eos_token }}\r\n").render(hello_), "one\n</s>");
}

TEST_F(ChatTemplateTest, SpecialTokensAreStringsOrObjects) {
  const ChatTemplate chat = with_config(R"({
    "chat_template": "{{ [bos_token, eos_token, pad_token, add_bos_token, image_token, eoi_token] }}",
    "bos_token": {"__type": "AddedToken", "content": "<s>"}, "eos_token": "</s>", "pad_token": null,
    "add_bos_token": true, "image_token": "<i>", "extra_special_tokens": {"eoi_token": "</i>"}})");
  EXPECT_EQ(chat.render(hello_), "['<s>', '</s>', Undefined, Undefined, '<i>', '</i>']");
}

TEST_F(ChatTemplateTest, OnlyOlderModelsTakeTokensFromTheirOwnFile) {
  folder_.write("special_tokens_map.json", R"({"eos_token": {"content": "map"}})");
  const std::string config = R"({"chat_template": "{{ eos_token }}", "eos_token": "config")";
  EXPECT_EQ(with_config(config + "}").render(hello_), "map");
  EXPECT_EQ(with_config(config + R"(, "added_tokens_decoder": {}})").render(hello_), "config");
}

TEST_F(ChatTemplateTest, ToolsChooseAmongNamedTemplates) {
  const std::string request = R"({"messages": [{"role": "user", "content": ""}], "tools": [{}]})";
  const ChatTemplate listed = with_config(R"({"chat_template": [
    {"name": "rag", "template": "{% broken"}, {"name": "tool_use", "template": "{{ 'tools' }}"},
    {"name": "default", "template": "{{ 'plain' }}"}]})");
  EXPECT_EQ(listed.render(hello_), "plain");
  EXPECT_EQ(listed.render_request(request), "tools");
  EXPECT_ERROR(with_config(R"({"chat_template": {"rag": ""}})").render(hello_), "\"default\"");

  EXPECT_EQ(with_source("{{ 'file' }}").render_request(request), "file");
  std::filesystem::create_directory(folder_.path() / "additional_chat_templates");
  folder_.write("additional_chat_templates/tool_use.jinja", "{{ 'tool file' }}");
  EXPECT_EQ(load().render_request(request), "tool file");
}

TEST_F(ChatTemplateTest, AMissingOrMalformedTemplateIsNamed) {
  EXPECT_FALSE(load_chat_template(*ModelSource::open(to_string(folder_.path()))));
  EXPECT_ERROR(with_config(R"({"chat_template": null})"), "has no chat template");
  EXPECT_ERROR(with_config("[]"), "tokenizer_config.json: expected a JSON object");
  EXPECT_ERROR(with_config(R"({"chat_template": [1]})"), "chat_template must be a string");
  EXPECT_ERROR(with_source("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer");
}

TEST_F(ChatTemplateTest, ARefusedTemplateFailsOnlyWhenItIsUsed) {
  const ChatTemplate chat = with_source("\n{% include 'other' %}");
  EXPECT_ERROR(chat.render(hello_), R"(chat_template.jinja: line 2: the tag "include")");
}

TEST_F(ChatTemplateTest, ANameIsNoTemplate) {
  EXPECT_ERROR(with_config(R"({"chat_template": "chatml"})").render(hello_),
               R"("chatml" is no Jinja template)");
}

TEST_F(ChatTemplateTest, SystemMessagesOfWhichOneWouldBeDroppedAreMerged) {
  const ChatTemplate chat = with_source(
      "{% for m in messages %}{% if loop.first or m.role in ['user', 'assistant'] %}"
      "{{ m.role }}:{{ m.content }};{% endif %}{% endfor %}");
  EXPECT_EQ(chat.render({{"system", "S"}, {"developer", "D"}, {"user", "U"}}),
            "system:S\n\nD;user:U;");
}

TEST_F(ChatTemplateTest, ALateSystemMessageThatIsRefusedOrDroppedStaysInItsPlace) {
  for (const std::string on_late : {"{{ raise_exception('no') }}", ""}) {
    const ChatTemplate chat =
        with_source("{% for m in messages %}{% if m.role == 'system' and not loop.first %}" +
                    on_late + "{% else %}{{ m.role }}:{{ m.content }};{% endif %}{% endfor %}");
    const Message late{"system", "T"};
    const std::string tagged = "<system>\nT\n</system>";
    EXPECT_EQ(chat.render({{"system", "S"}, {"user", "U"}, late, late}),
              fmt::format("system:S;user:U\n\n{0}\n\n{0};", tagged));
    EXPECT_EQ(chat.render({{"user", "U"}, {"assistant", "A"}, late, {"user", "V"}}),
              "user:U;assistant:A;user:" + tagged + "\n\nV;");
    EXPECT_EQ(chat.render({{"tool", "1"}, late, {"user", "V"}}),
              "tool:1\n\n" + tagged + ";user:V;");
  }
}

TEST_F(ChatTemplateTest, NoMessageIsLostInSilence) {
  const ChatTemplate chat = with_source(
      "{% for m in messages %}{% if m.role in ['user', 'assistant'] or "
      "loop.first and m.role == 'system' %}{{ m.role }}:{{ m.content }};{% endif %}{% endfor %}");
  // Neither the template's words nor another message's stand in for a lost one's.
  EXPECT_EQ(chat.render({{"user", "U"}, {"system", "user"}, {"user", "V"}}),
            "user:U\n\n<system>\nuser\n</system>\n\nV;");
  EXPECT_EQ(chat.render({{"user", "U"}, {"system", "U"}, {"user", "U"}}),
            "user:U\n\n<system>\nU\n</system>\n\nU;");
  EXPECT_EQ(chat.render({{"user", "U"}, {"system", " "}, {"user", "V"}}), "user:U;user:V;");
  EXPECT_EQ(
      chat.render(
          {{"user", "U"}, {"assistant", "", {{"f", R"({"a":1})"}}}, {"tool", "1"}, {"tool", "2"}}),
      "user:U;assistant:{\"name\": \"f\", \"parameters\": {\"a\": 1}};user:<tool_response>\n1\n"
      "</tool_response>\n\n<tool_response>\n2\n</tool_response>;");
  EXPECT_ERROR(chat.render({{"user", "U"}, {"critic", "Too long"}}),
               R"(would leave out the "critic" message "Too long")");
}

TEST_F(ChatTemplateTest, ATemplateThatRefusesAnyResultGetsItAsText) {
  const ChatTemplate chat = with_source(
      "{% for m in messages %}{{ raise_exception('no') if m.role == 'tool' }}"
      "{{ m.role }}:{{ m.content }};{% endfor %}");
  EXPECT_EQ(chat.render({{"tool", "1"}}), "user:<tool_response>\n1\n</tool_response>;");
}

TEST_F(ChatTemplateTest, AMessageThatIsEscapedOrMovedIsNotLost) {
  EXPECT_EQ(with_source("{% for m in messages | reverse %}{{ m.content | tojson }}{% endfor %}")
                .render({{"user", "a\n"}, {"system", "\"b"}, {"tool", "c"}}),
            R"("c""\"b""a\n")");
}

TEST_F(ChatTemplateTest, ASystemMessageThatIsRefusedOrDroppedJoinsTheFirstTurn) {
  for (const std::string on_system : {"{{ raise_exception('no') }}", ""}) {
    const ChatTemplate chat =
        with_source("{% for m in messages %}{% if m.role == 'system' %}" + on_system +
                    "{% else %}{{ m.role }}:{{ m.content }};{% endif %}{% endfor %}");
    EXPECT_EQ(chat.render({{"system", "S"}, {"user", "U"}, {"assistant", "A"}}),
              "user:S\n\nU;assistant:A;");
    EXPECT_EQ(chat.render({{"system", "S"}, {"assistant", "A"}}), "user:S;assistant:A;");
    EXPECT_EQ(chat.render({{"system", ""}, {"user", "U"}}), "user:U;");
  }
}

TEST_F(ChatTemplateTest, ForeignCallIdsAreShortenedOnlyForATemplateThatNeedsIt) {
  const std::string request =
      R"([{"role": "assistant", "tool_calls": [{"id": "call_1"}, {"id": "call_2"}]},
    {"role": "tool", "tool_call_id": "call_2"}, {"role": "tool", "tool_call_id": "abcdefghi"}])";
  const auto ids = [&](const std::string& check) {
    return with_source("{% macro show(id) %}" + check +
                       "{{ id }} {% endmacro %}{% for m in messages %}"
                       "{% for call in m.tool_calls %}{{ show(call.id) }}{% endfor %}"
                       "{{ show(m.tool_call_id) if m.role == 'tool' }}{% endfor %}")
        .render_request(request);
  };
  EXPECT_EQ(ids(""), "call_1 call_2 call_2 abcdefghi ");
  const std::string shortened = ids("{{ raise_exception('no') if id | length != 9 }}");
  EXPECT_THAT(shortened, ::testing::EndsWith(" abcdefghi "));
  EXPECT_NE(shortened.substr(0, 9), shortened.substr(10, 9));
  EXPECT_EQ(shortened.substr(10, 9), shortened.substr(20, 9));
}

TEST_F(ChatTemplateTest, AnEffortBecomesTheNearestThatTheTemplateTakes) {
  const ChatTemplate chat = with_source(
      "{{ raise_exception('no') if reasoning_effort not in ['none', 'low', 'medium', 'xhigh'] }}"
      "{{ reasoning_effort }} {{ enable_thinking }}");
  const auto render = [&](const std::string& effort) {
    return chat.render_request(R"({"messages": [{"role": "user"}], "reasoning_effort": )" + effort +
                               "}");
  };
  EXPECT_EQ(render(R"("medium")"), "medium True");
  EXPECT_EQ(render(R"("minimal")"), "low True");
  EXPECT_EQ(render(R"("high")"), "xhigh True");
  EXPECT_EQ(render(R"("none")"), "none False");
  EXPECT_EQ(render(R"("none", "chat_template_kwargs": {"enable_thinking": true})"), "none True");
  EXPECT_EQ(with_source("{{ thinking }}")
                .render_request(R"({"reasoning_effort": "low", "messages": [{"role": "user"}]})"),
            "True");
  EXPECT_ERROR(render(R"("utmost")"), "the template rejects");
}

TEST_F(ChatTemplateTest, ATemplateThatPrintsAnyEffortGetsOneOfThree) {
  const ChatTemplate chat = with_source("{{ reasoning_effort ~ ' ' ~ enable_thinking }}");
  for (const auto& [asked, given] : {std::pair{"none", "low False"},
                                     {"minimal", "low True"},
                                     {"medium", "medium True"},
                                     {"max", "high True"}}) {
    EXPECT_EQ(chat.render_request(fmt::format(
                  R"({{"messages": [{{"role": "user"}}], "reasoning_effort": "{}"}})", asked)),
              given);
  }
}

TEST_F(ChatTemplateTest, AnEffortIsANumberOnlyForATemplateThatReadsOne) {
  const std::string request = R"({"messages": [{"role": "user"}], "reasoning_effort": 5})";
  EXPECT_EQ(with_source("{{ reasoning_effort + 1 }}").render_request(request), "6");
  EXPECT_ERROR(with_source("{{ enable_thinking }}").render_request(request), "not a number");
}

TEST_F(ChatTemplateTest, RolesAreMadeToAlternateForATemplateThatInsists) {
  const ChatTemplate chat = with_source(
      "{% for m in messages if m.role != 'tool' and not m.tool_calls %}"
      "{{ raise_exception('no') if (m.role == 'user') != (loop.index is odd) }}{% endfor %}"
      "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}");
  const Message user{"user", "U"}, answer{"assistant", "A"}, call{"assistant", "C", {{"f", "{}"}}};
  EXPECT_EQ(chat.render({user, user, answer, answer, user}),
            "user:U\n\nU;assistant:A\n\nA;user:U;");
  EXPECT_EQ(chat.render({answer, user}), "user:;assistant:A;user:U;");
  EXPECT_EQ(chat.render({user, call, user}), "user:U;assistant:C;assistant:;user:U;");
  EXPECT_EQ(chat.render({user, call, {"tool", "1"}, user, answer, user}),
            "user:U;assistant:C;tool:1\n\n<user>\nU\n</user>;assistant:A;user:U;");
}

TEST_F(ChatTemplateTest, CallsThatAreRefusedOrDroppedTogetherComeOneByOne) {
  for (const std::string check : {"{{ raise_exception('no') if m.tool_calls[1] }}", ""}) {
    const ChatTemplate chat =
        with_source("{% for m in messages %}{{ m.content }}{% if m.tool_calls %}" + check +
                    "{{ m.tool_calls[0].function.name }}{% endif %};{% endfor %}");
    EXPECT_EQ(chat.render({{"assistant", "A", {{"f", "{}", "1"}, {"g", "{}", "2"}}},
                           {.role = "tool", .content = "G", .tool_call_id = "2"},
                           {.role = "tool", .content = "F", .tool_call_id = "1"}}),
              "Af;F;g;G;");
    EXPECT_EQ(
        chat.render({{"assistant", "", {{"f", "{}"}, {"g", "{}"}}}, {"tool", "F"}, {"tool", "G"}}),
        "f;F;g;G;");
  }
}

TEST_F(ChatTemplateTest, OnlyAToolThatTheTemplateFailsOnIsMadePlainer) {
  const ChatTemplate chat = with_source(
      "{% for t in tools %}{{ t.function.name + ':' + t.function.description }}"
      "{% for p in t.function.parameters.properties.values() %}"
      "({{ p.description }}|{{ '' + p.default if p.default }}){% endfor %};{% endfor %}");
  const auto render = [&](const std::string& function) {
    return chat.render_request(R"({"messages": [{"role": "user"}], "tools": [{"function": {
      "name": "f", "parameters": {"properties": {"a": {"default": "x"}}}}}, {"function": )" +
                               function + "}]}");
  };
  EXPECT_EQ(render(R"({"name": "g"})"), "f:(|x);g:;");
  EXPECT_EQ(render(R"({"name": "g", "parameters": {"properties": {
                       "a": {"type": "integer", "description": "D", "default": 1}}}})"),
            R"(f:(|x);g:(D {"default": 1}|);)");
  EXPECT_ERROR(render(R"({"name": "g", "description": 1})"), R"(simplify the tool "g")");
}

TEST_F(ChatTemplateTest, MessagesAreNeverTemplates) {
  const std::string text = "{{ 1 + 1 }} {% raw %} %s {} \\n";
  EXPECT_EQ(with_source("{{ messages[0].content }}").render({{"user", text}}), text);
}

TEST_F(ChatTemplateTest, TheRequestSetsVariables) {
  const ChatTemplate chat = with_source("{{ [add_generation_prompt, tools, documents, think] }}");
  EXPECT_EQ(chat.render(hello_), "[True, None, None, Undefined]");
  EXPECT_EQ(chat.render_request(R"({"model": "m", "messages": [{"role": "user"}], "tools": null,
    "add_generation_prompt": false, "chat_template_kwargs": {"think": false}})"),
            "[False, None, None, False]");
}

TEST_F(ChatTemplateTest, NullContentIsLeftOutUnlessTheTemplateNeedsAString) {
  const std::string message = R"({"role": "assistant", "content": null, "tool_calls": null})";
  EXPECT_EQ(render_message("{{ messages }}", message), "[{'role': 'assistant'}]");
  EXPECT_EQ(render_message("{{ '<' + messages[0].content.strip() + '>' }}", message), "<>");
  EXPECT_ERROR(
      render_message("{{ '<' + messages[0].content }}", R"({"role": "user", "text": "a"})"),
      R"(has no "content")");
}

TEST_F(ChatTemplateTest, EveryTextPartIsKept) {
  EXPECT_EQ(render_message("{{ messages[0].content | trim }}", R"({"role": "user", "content": [
    {"type": "text", "text": "One. "}, {"type": "text", "text": "Two."}]})"),
            "One. \nTwo.");
  EXPECT_ERROR(render_message("", R"({"role": "user", "content": [{"type": "image_url"}]})"),
               R"(messages[0] has a content part of type "image_url")");
  EXPECT_EQ(render_message("{{ messages[0].content | tojson }}",
                           R"({"role": "tool", "content": [1, {"type": "cat"}]})"),
            R"([1, {"type": "cat"}])");
}

TEST_F(ChatTemplateTest, ArgumentsInAStringAreParsed) {
  const auto call = [](const std::string& arguments) {
    return R"({"role": "assistant", "tool_calls": [{"function": {"arguments": )" + arguments +
           "}}]}";
  };
  const std::string as_json = "{{ messages[0].tool_calls[0].function.arguments | tojson }}";
  EXPECT_EQ(render_message(as_json, call(R"("{\"z\":1,\"a\":\"é\"}")")), R"({"z": 1, "a": "é"})");
  EXPECT_EQ(render_message(as_json, call(R"("")")), "{}");
  EXPECT_EQ(render_message(as_json, call(R"("{\"cut")")), R"("{\"cut")");
  EXPECT_EQ(render_message("{{ '>' + messages[0].tool_calls[0].function.arguments }}",
                           call(R"("{\"z\":1}")")),
            R"(>{"z":1})");
}

TEST_F(ChatTemplateTest, ReasoningGoesByBothNames) {
  EXPECT_EQ(render_message("{{ messages[0].thinking }} {{ messages[0].reasoning_content }}",
                           R"({"role": "assistant", "reasoning": "hm"})"),
            "hm hm");
}

TEST_F(ChatTemplateTest, ABadRequestIsNamed) {
  const ChatTemplate chat = with_source("");
  const std::string start = R"({"messages": [{"role": "user"}], )";
  EXPECT_ERROR(chat.render({}), "there are no messages");
  EXPECT_ERROR(chat.render({{"user", "caf\xE9"}}), "messages[0] is not UTF-8");
  EXPECT_ERROR(chat.render_request("{"), "not valid JSON");
  EXPECT_ERROR(chat.render_request("1"), "the request must be an object, but is a number");
  EXPECT_ERROR(chat.render_request("{}"), "messages must be an array, but is missing");
  EXPECT_ERROR(chat.render_request(R"(["hi"])"), "messages[0] must be an object");
  EXPECT_ERROR(chat.render_request(R"([{"content": "hi"}])"), "messages[0].role must be a string");
  EXPECT_ERROR(chat.render_request(start + R"("tools": {}})"), "tools must be an array");
  EXPECT_ERROR(chat.render_request(start + R"("tools": [1]})"), "each tool must be an object");
  EXPECT_ERROR(chat.render_request(start + R"("add_generation_prompt": "no"})"), "a boolean");
  EXPECT_ERROR(chat.render_request(start + R"("continue_final_message": true})"),
               "only the assistant's message");
  EXPECT_ERROR(chat.render_request(std::string(1000, '[')), "nested deeper");
}

TEST_F(ChatTemplateTest, ThreadsShareOneTemplate) {
  const ChatTemplate chat = with_source(
      "{% set ns = namespace(s='') %}{% for i in range(500) %}"
      "{% set ns.s = ns.s ~ messages[0].content %}{% endfor %}{{ ns.s }}");
  std::vector<std::jthread> threads;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    threads.emplace_back([&chat, letter] {
      EXPECT_EQ(chat.render({{"user", {letter}}}), std::string(500, letter));
    });
  }
}

}  // namespace
}  // namespace wick
