#include "chat/reply_parser.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

#include "chat/call_syntaxes.h"

namespace wick {

void PrintTo(const ReplyParts& parts, std::ostream* out) {
  *out << "reasoning [" << parts.reasoning << "], content [" << parts.content << "], calls";
  for (const ToolCall& call : parts.calls) *out << ' ' << call.name << call.arguments;
}

namespace {

constexpr Reasoning kMayThink{&kThinkTags}, kIsThinking{&kThinkTags, true};

ReplyParser parser_for(const CallSyntax& syntax, Reasoning reasoning = {}, bool single = false) {
  const OrderedJson parameters = OrderedJson::parse(R"({
    "$defs": {"Code": {"enum": ["1", "2"]}, "Loop": {"$ref": "#/$defs/Loop"}},
    "properties": {
      "text": {"type": "string"}, "count": {"type": "integer"}, "code": {"$ref": "#/$defs/Code"},
      "note": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "loop": {"$ref": "#/$defs/Loop"},
      "list": {"type": "array", "items": {"properties": {"on": {"type": "boolean"}}}},
      "either": {"type": ["string", "integer"]}}})");
  const CallRules rules{syntax, {{"f", parameters}, {"g", parameters}}, single};
  return {reasoning, std::make_shared<const CallRules>(rules)};
}

ReplyParts parse(ReplyParser parser, std::string_view text) {
  ReplyParts parts;
  parser.push(text, parts);
  parser.finish(parts);
  return parts;
}

ReplyParts hermes(std::string_view text) { return parse(parser_for(kHermesCalls), text); }
ReplyParts llama(std::string_view text) { return parse(parser_for(kLlamaCalls), text); }

const std::string kCallF =
    "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"a\": 1}}\n</tool_call>";
const ToolCall kF{"f", R"({"a": 1})"};

TEST(HermesCalls, FollowContentAndEachOther) {
  EXPECT_EQ(hermes("Let me see.\n" + kCallF + "\n" + kCallF + "\n"),
            (ReplyParts{.content = "Let me see.", .calls = {kF, kF}}));
  EXPECT_EQ(hermes("A " + kCallF + " b."), (ReplyParts{.content = "A b.", .calls = {kF}}));
}

// As the families' templates and model cards write them.
const std::vector<std::pair<const CallSyntax*, std::string>> kTwoCalls{
    {&kHermesCalls, kCallF + kCallF},
    {&kQwenXmlCalls,
     "<tool_call>\n<function=f>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>\n"
     "<tool_call><function=f><parameter=a>1</parameter></function></tool_call>"},
    {&kGlmCalls,
     "<tool_call>f\n<arg_key>a</arg_key>\n<arg_value>1</arg_value>\n</tool_call>\n"
     "<tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>"},
    {&kGemmaCalls, "<|tool_call>call:f{a: 1}<tool_call|><|tool_call>call:f{a: 1}<tool_call|>"},
    {&kMistralCalls, R"([TOOL_CALLS]f[ARGS]{"a": 1}[TOOL_CALLS]f[CALL_ID]abcdefghi[ARGS]{"a": 1})"},
    {&kMistralNemoCalls, R"([TOOL_CALLS] [{"name": "f", "arguments": {"a": 1}, "id": "abcdefghi"},)"
                         R"({"name": "f", "arguments": {"a": 1}}])"},
    {&kDeepSeekV31Calls,
     R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{"a": 1}<｜tool▁call▁end｜>)"
     R"(<｜tool▁call▁begin｜>f<｜tool▁sep｜>{"a": 1}<｜tool▁call▁end｜><｜tool▁calls▁end｜>)"},
    {&kDeepSeekV32Calls, R"(<｜DSML｜function_calls>
<｜DSML｜invoke name="f">
<｜DSML｜parameter name="a" string="false">1</｜DSML｜parameter>
</｜DSML｜invoke>
<｜DSML｜invoke name="f">
<｜DSML｜parameter name="a" string="false">1</｜DSML｜parameter>
</｜DSML｜invoke>
</｜DSML｜function_calls>)"},
    {&kKimiCalls,
     R"(<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>)"
     R"({"a": 1}<|tool_call_end|><|tool_call_begin|>functions.f:1<|tool_call_argument_begin|>)"
     R"({"a": 1}<|tool_call_end|><|tool_calls_section_end|>)"},
    {&kLfmCalls, "<|tool_call_start|>[f(a=1), f(\n  a = 1\n)]<|tool_call_end|>"},
    {&kPhiCalls, R"(<|tool_call|>[{"name": "f", "arguments": {"a": 1}}, )"
                 R"({"name": "f", "arguments": {"a": 1}}]<|/tool_call|>)"},
};

TEST(FamilyCalls, AreReadBetweenContent) {
  for (const auto& [syntax, calls] : kTwoCalls) {
    EXPECT_EQ(parse(parser_for(*syntax), "So.\n" + calls + " Done."),
              (ReplyParts{.content = "So. Done.", .calls = {kF, kF}}));
    EXPECT_EQ(parse(parser_for(*syntax, {}, true), calls), (ReplyParts{.calls = {kF}})) << calls;
  }
}

TEST(FamilyCalls, AreContentIfTheyAreCutOffOrOnlyMentioned) {
  for (const auto& [syntax, calls] : kTwoCalls) {
    for (std::size_t size = 0; size <= calls.find('1'); ++size) {
      const std::string cut = calls.substr(0, size);
      EXPECT_EQ(parse(parser_for(*syntax), cut), ReplyParts{.content = cut});
    }
    const std::string mention = "Write " + std::string(syntax->open) + " and so on.";
    EXPECT_EQ(parse(parser_for(*syntax), mention + calls),
              (ReplyParts{.content = mention, .calls = {kF, kF}}));
  }
}

TEST(FamilyCalls, CountInReasoningOnlyIfTheModelEndsThere) {
  for (const auto& [syntax, calls] : kTwoCalls) {
    const std::string thought = "Hm.\n" + calls;
    ReplyParser parser = parser_for(*syntax, kIsThinking);
    EXPECT_EQ(parse(parser, thought), (ReplyParts{.reasoning = "Hm.", .calls = {kF, kF}}));
    EXPECT_EQ(parse(parser, thought + "</think>"), ReplyParts{.reasoning = thought});
    ReplyParts cut;
    parser.push(thought, cut);
    parser.finish(cut, /*is_cut_off=*/true);
    EXPECT_EQ(cut, ReplyParts{.reasoning = thought});
  }
}

TEST(FamilyCalls, TakeTheirTypesFromTheSchema) {
  for (const auto& [key, text, json] : std::vector<std::array<std::string, 3>>{
           {"text", "12", R"("12")"},
           {"text", " {\"a\": 1}\n", R"(" {\"a\": 1}\n")"},
           {"count", " 12 ", "12"},
           {"count", R"("2")", "2"},
           {"text", R"("2")", R"("\"2\"")"},
           {"count", "many", R"("many")"},
           {"code", "1", R"("1")"},
           {"note", "None", "null"},
           {"note", "true", R"("true")"},
           {"either", "3", "3"},
           {"loop", "[True, 'a']", R"([true, "a"])"},
           {"other", "1, 2", R"("1, 2")"},
           {"other", "", R"("")"},
       }) {
    const std::string call = fmt::format(
        "<tool_call><function=f><parameter={}>\n{}\n</parameter></function></tool_call>", key,
        text);
    EXPECT_EQ(parse(parser_for(kQwenXmlCalls), call),
              (ReplyParts{.calls = {{"f", fmt::format(R"({{"{}": {}}})", key, json)}}}));
  }
}

TEST(FamilyCalls, MayHavePythonsLiterals) {
  EXPECT_EQ(
      parse(parser_for(kLfmCalls),
            R"x(<|tool_call_start|>[f(a='it\'s "\d\x41)', b=[None, {'c': False}]), g()])x"),
      (ReplyParts{.calls = {{"f", R"x({"a": "it's \"\\d\u0041)", "b": [null, {"c": false}]})x"},
                            {"g", "{}"}}}));
}

TEST(FamilyCalls, MayHaveTuplesAndTrailingCommas) {
  EXPECT_EQ(parse(parser_for(kLfmCalls), "<|tool_call_start|>[f(a=1), g(a=(1,(2,)), b={'c': 3,})]"),
            (ReplyParts{.calls = {kF, {"g", R"({"a": [1,[2]], "b": {"c": 3}})"}}}));
}

TEST(FamilyCalls, GainOrLoseQuotesToFitTheSchema) {
  const auto typed = [](const std::string& arguments) {
    const std::string call = R"({"name": "f", "parameters": )" + arguments + "}";
    EXPECT_EQ(hermes("<tool_call>" + call), llama(call));
    return llama(call).calls.at(0).arguments;
  };
  EXPECT_EQ(typed(R"({"text": 1.10, "count" : "2", "list": [{}, {"on": "true"}], "code": 1})"),
            R"({"text": "1.10", "count" : 2, "list": [{}, {"on": true}], "code": "1"})");
  EXPECT_EQ(typed(R"({"list": "[1]"})"), R"({"list": [1]})");
  const std::string kept =
      R"({"text": null, "count": "true", "either": "3", "note": "null", "other": "1", "list": [ ] })";
  EXPECT_EQ(typed(kept), kept);
  EXPECT_EQ(parse(parser_for(kGemmaCalls),
                  R"(<|tool_call>call:f{text:12,count:<|"|>2<|"|>}<tool_call|>)"),
            (ReplyParts{.calls = {{"f", R"({"text":"12","count":2})"}}}));
}

TEST(XmlCalls, MayLackAnyOneMarker) {
  const std::string call =
      "<tool_call>\n<function=f>\n<parameter=text>\n12\n</parameter>\n<parameter=count>\n2\n"
      "</parameter>\n</function>\n</tool_call>\n";
  const ToolCall read{"f", R"({"text": "12", "count": 2})"};
  const std::string reply = "So.\n" + call + call;
  for (const std::string marker : {"<tool_call>", "</parameter>", "</function>", "</tool_call>"}) {
    for (auto at = reply.find(marker); at != std::string::npos; at = reply.find(marker, at + 1)) {
      const std::string lacking = std::string(reply).erase(at, marker.size() + 1);
      EXPECT_EQ(parse(parser_for(kQwenXmlCalls), lacking),
                (ReplyParts{.content = "So.", .calls = {read, read}}))
          << lacking;
    }
  }
}

TEST(XmlCalls, AValueMayHoldMarkersAndOtherTagsAreContent) {
  const ReplyParser parser = parser_for(kQwenXmlCalls);
  EXPECT_EQ(
      parse(parser,
            "<tool_call><function=f><parameter=text>a <parameter=b>\n</function>\n"
            "</tool_call></parameter></function></tool_call>"),
      (ReplyParts{.calls = {{"f", R"({"text": "a <parameter=b>\n</function>\n</tool_call>"})"}}}));
  for (const std::string text :
       {"a < b <<c> <f", "Use <function=f> so.", " <function=h></function>"}) {
    EXPECT_EQ(parse(parser, text), ReplyParts{.content = text});
  }
}

TEST(FamilyCalls, MayBeLong) {
  const std::string arguments = R"({"a": ")" + std::string(20'000, '}') + R"("})";
  const std::string call = "[TOOL_CALLS]f[ARGS]" + arguments;
  EXPECT_EQ(parse(parser_for(kMistralCalls), call + call + "End"),
            (ReplyParts{.content = "End", .calls = {{"f", arguments}, {"f", arguments}}}));
}

TEST(HarmonyReplies, AreSortedByChannel) {
  const ReplyParser parser = parser_for(kHarmonyCalls, {&kHarmonyChannels});
  const std::string thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant";
  EXPECT_EQ(parse(parser, thought + "<|channel|>final<|message|>Set to=1."),
            (ReplyParts{.reasoning = "Hm.", .content = "Set to=1."}));
  for (const char* header :
       {"<|channel|>commentary to=functions.f <|constrain|>json",
        " to=functions.f<|channel|>commentary json", "<|channel|>analysis to=functions.f"}) {
    EXPECT_EQ(parse(parser, thought + "<|channel|>commentary<|message|>Wait.<|end|>" +
                                "<|start|>assistant" + header + "<|message|>" + kF.arguments),
              (ReplyParts{.reasoning = "Hm.", .content = "Wait.", .calls = {kF}}));
  }
  EXPECT_EQ(parse(parser, thought + "<|channel|>fin"), ReplyParts{.reasoning = "Hm."});
  for (const std::string text : {"No header.", " to", "<b>"}) {
    EXPECT_EQ(parse(parser, text), ReplyParts{.content = text});
  }
}

TEST(HarmonyReplies, MayCallOutsideTheNamespaceOfFunctions) {
  for (const std::string name : {"f", "browser.search"}) {
    EXPECT_EQ(parse(parser_for(kHarmonyCalls, {&kHarmonyChannels}),
                    "<|channel|>analysis to=" + name + " code<|message|>" + kF.arguments),
              (ReplyParts{.calls = {{name, kF.arguments}}}));
  }
}

TEST(HermesCalls, MayNameAnUnknownToolOrHaveARawNewline) {
  EXPECT_EQ(hermes("<tool_call>{\"name\": \"h\", \"arguments\": {\"a\": \"x\ny\"}}</tool_call>"),
            (ReplyParts{.calls = {{"h", R"({"a": "x\ny"})"}}}));
}

TEST(ReplyEvents, ComeInTheOrderOfTheText) {
  using enum ReplyEvent::Kind;
  ReplyReader reader(parser_for(kHermesCalls, kMayThink));
  const auto events = reader.add("<think>Hm</think>A" + kCallF + "B", FinishReason::stop);
  std::vector<ReplyEvent::Kind> kinds;
  kinds.reserve(events.size());
  for (const ReplyEvent& event : events) kinds.push_back(event.kind);
  ASSERT_EQ(kinds, (std::vector{reasoning, text, call, text, done}));
  EXPECT_EQ(events[2].call.id.size(), 9U);
  EXPECT_EQ(events[4].finish_reason, FinishReason::tool_calls);
}

TEST(HermesCalls, KeepTheirArgumentsAsWritten) {
  const std::string arguments =
      R"({"s":"</tool_call> } \" \\", "n": 123456789012345678901234567890, "o": [{"x": 1.10}]})";
  EXPECT_EQ(hermes(R"(<tool_call>{"arguments": )" + arguments + R"(, "name": "g"}</tool_call>)"),
            (ReplyParts{.calls = {{"g", arguments}}}));
}

TEST(HermesCalls, MayLackArgumentsOrHaveThemAsAString) {
  EXPECT_EQ(hermes(R"(<tool_call>{"name": "f"}</tool_call>)"),
            (ReplyParts{.calls = {{"f", "{}"}}}));
  EXPECT_EQ(hermes(R"(<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}</tool_call>)"),
            (ReplyParts{.calls = {kF}}));
}

TEST(HermesCalls, LookAlikesAreContentAndSpareTheNextCall) {
  for (const std::string text : {
           "Use <tool_call> tags, or <<tool",
           "<tool_call></tool_call>",
           R"({"name": "f", "arguments": {}})",
           R"(<tool_call>{"name": "f", "arguments": [1]}</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": {a: 1}}</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": {"a": 1}</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": {}}}</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": {}, "more": {}}</tool_call>)",
           R"(<tool_call>{"name": "f", "arguments": {}}</tool>)",
           "<tool_call>{\"name\": \"f}\n</tool_call>",
       }) {
    EXPECT_EQ(hermes(text), ReplyParts{.content = text});
    EXPECT_EQ(hermes(text + kCallF), (ReplyParts{.content = text, .calls = {kF}}));
  }
}

TEST(HermesCalls, NothingIsLostWhereverTheReplyIsCut) {
  const std::string reply = "Hm. " + kCallF;
  for (std::size_t size = 0; size <= reply.size(); ++size) {
    const std::string cut = reply.substr(0, size);
    const bool is_whole = size > reply.rfind('}');
    EXPECT_EQ(hermes(cut), (is_whole ? ReplyParts{.content = "Hm.", .calls = {kF}}
                                     : ReplyParts{.content = cut}));
  }
}

TEST(HermesCalls, TheFirstMayEndTheReply) {
  EXPECT_EQ(parse(parser_for(kHermesCalls, Reasoning{}, true), kCallF + "More" + kCallF),
            (ReplyParts{.calls = {kF}}));
}

TEST(LlamaCalls, NeedTheirTagOnlyAfterContent) {
  const std::string call = R"({"name": "f", "parameters": {"a": 1}})";
  EXPECT_EQ(llama(" " + call), (ReplyParts{.calls = {kF}}));
  EXPECT_EQ(llama("<|python_tag|>" + call + "; " + call + "\n"), (ReplyParts{.calls = {kF, kF}}));
  EXPECT_EQ(llama("So. <|python_tag|>" + call), (ReplyParts{.content = "So.", .calls = {kF}}));
  EXPECT_EQ(llama("Like " + call), ReplyParts{.content = "Like " + call});
  EXPECT_EQ(llama(R"({"type": "function", "name": "f", "arguments": {"a": 1}})"),
            (ReplyParts{.calls = {kF}}));
}

TEST(LlamaCalls, OtherJsonIsContent) {
  for (const std::string text : {R"({"name": "f"})", R"( {"name": "Ada", "parameters": {}} )",
                                 R"({"name": "f", "parameters": {"a": )", "{}", "; {", "<{"}) {
    EXPECT_EQ(llama(text), ReplyParts{.content = text});
  }
  EXPECT_EQ(llama("<|python_tag|>print(1)"), ReplyParts{.content = "print(1)"});
}

TEST(ReasoningParts, AreSetOffWithoutTheirLayout) {
  const ReplyParts expected{.reasoning = "a < b\n\n" + kCallF, .content = "Yes.", .calls = {kF}};
  const std::string rest = "\na < b\n\n" + kCallF + "\n</think>\n\nYes." + kCallF;
  EXPECT_EQ(parse(parser_for(kHermesCalls, kMayThink), "\n<think>" + rest), expected);
  EXPECT_EQ(parse(parser_for(kHermesCalls, kIsThinking), rest), expected);
}

TEST(ReasoningParts, ComeOnlyFirstAndMayBeCutOff) {
  const ReplyParser parser(kMayThink, nullptr);
  for (const std::string text : {" Say <think>a</think>", " <thin", "<<think>", "\n"}) {
    EXPECT_EQ(parse(parser, text), ReplyParts{.content = text});
  }
  EXPECT_EQ(parse(parser, "<think>a\n</thi"), ReplyParts{.reasoning = "a\n</thi"});
  EXPECT_EQ(parse({Reasoning{}, nullptr}, "<think>a"), ReplyParts{.content = "<think>a"});
}

TEST(ReplyParsing, PlainTextIsNotWithheld) {
  ReplyParts parts;
  parser_for(kHermesCalls, kMayThink).push("Hello, a <b", parts);
  EXPECT_EQ(parts.content, "Hello, a <b");
}

TEST(ReplyParsing, PiecesAddUpToTheWholeAndLoseNoText) {
  // The last stands for text that matters, since it is part of no marker and no call's frame.
  constexpr auto kFragments = std::to_array<std::string_view>(
      {"<think>", "</think>", "<tool_call>", "</tool_call>", "<|python_tag|>", "<", "</t", "\n",
       " ", ";", "{", "}", "\"", "\\", R"({"name": "f", "arguments": {"é": 1}})",
       R"(<tool_call>{"name": "g", "parameters": {"é": ")", R"("}})", "é"});
  const auto count_marks = [](std::string_view text) { return std::ranges::count(text, '\xC3'); };
  std::mt19937 random(5);
  std::size_t calls = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (auto left = random() % 12; left > 0; --left)
      text += kFragments[random() % kFragments.size()];
    ReplyParser parser = parser_for(round % 2 == 0 ? kHermesCalls : kLlamaCalls,
                                    std::array{Reasoning{}, kMayThink, kIsThinking}[round % 3]);
    const ReplyParts whole = parse(parser, text);

    ReplyParts streamed;
    const auto send = [&](const ReplyParts& chunk) {
      streamed.reasoning += chunk.reasoning;
      streamed.content += chunk.content;
      streamed.calls.insert(streamed.calls.end(), chunk.calls.begin(), chunk.calls.end());
    };
    for (std::string_view rest = text; !rest.empty();) {
      const std::string_view piece = rest.substr(0, random() % 9);
      rest.remove_prefix(piece.size());
      ReplyParts chunk;
      parser.push(piece, chunk);
      send(chunk);
    }
    send(parse(parser, ""));
    ASSERT_EQ(streamed, whole) << text;

    std::string kept = whole.reasoning + whole.content;
    for (const ToolCall& call : whole.calls) kept += call.arguments;
    ASSERT_EQ(count_marks(kept), count_marks(text)) << text;
    calls += whole.calls.size();
  }
  EXPECT_GT(calls, 100U);
}

}  // namespace
}  // namespace wick
