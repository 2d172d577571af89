#include "chat/reply_parser.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace wick {

void PrintTo(const ReplyParts& parts, std::ostream* out) {
  *out << "reasoning [" << parts.reasoning << "], content [" << parts.content << "], calls";
  for (const ToolCall& call : parts.calls) *out << ' ' << call.name << call.arguments;
}

namespace {

ReplyParser parser_for(const CallSyntax& syntax, Reasoning reasoning = Reasoning::none,
                       bool single = false) {
  return {reasoning, std::make_shared<const CallRules>(CallRules{syntax, {"f", "g"}, single})};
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

TEST(CallSyntaxes, OneDescriptionGivesTheParserAndTheForm) {
  constexpr CallSyntax kNamedFirst{.open = "[CALL]", .before_name = "to=", .after_name = "[ARGS]"};
  for (const CallSyntax& syntax : {kHermesCalls, kLlamaCalls, kNamedFirst}) {
    const grammar::ReplyForm form = syntax.form(kF.name, {});
    const std::string call = form.prefix + kF.arguments + form.suffix;
    EXPECT_EQ(parse(parser_for(syntax), call + call), (ReplyParts{.calls = {kF, kF}})) << call;
  }
  for (const std::string text : {"[CALL]to=h[ARGS]{}", "[CALL]f[ARGS]{}", "[CALL]to=f[ARGS]{,}"}) {
    EXPECT_EQ(parse(parser_for(kNamedFirst), text), ReplyParts{.content = text});
  }
}

TEST(ReplyEvents, ComeInTheOrderOfTheText) {
  using enum ReplyEvent::Kind;
  ReplyReader reader(parser_for(kHermesCalls, Reasoning::optional));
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
           R"(<tool_call>{"name": "unknown", "arguments": {}}</tool_call>)",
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
  EXPECT_EQ(parse(parser_for(kHermesCalls, Reasoning::none, true), kCallF + "More" + kCallF),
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
  EXPECT_EQ(parse(parser_for(kHermesCalls, Reasoning::optional), "\n<think>" + rest), expected);
  EXPECT_EQ(parse(parser_for(kHermesCalls, Reasoning::opened_by_prompt), rest), expected);
}

TEST(ReasoningParts, ComeOnlyFirstAndMayBeCutOff) {
  const ReplyParser parser(Reasoning::optional, nullptr);
  for (const std::string text : {" Say <think>a</think>", " <thin", "<<think>", "\n"}) {
    EXPECT_EQ(parse(parser, text), ReplyParts{.content = text});
  }
  EXPECT_EQ(parse(parser, "<think>a\n</thi"), ReplyParts{.reasoning = "a\n</thi"});
  EXPECT_EQ(parse({Reasoning::none, nullptr}, "<think>a"), ReplyParts{.content = "<think>a"});
}

TEST(ReplyParsing, PlainTextIsNotWithheld) {
  ReplyParts parts;
  parser_for(kHermesCalls, Reasoning::optional).push("Hello, a <b", parts);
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
    ReplyParser parser =
        parser_for(round % 2 == 0 ? kHermesCalls : kLlamaCalls, static_cast<Reasoning>(round % 3));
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
