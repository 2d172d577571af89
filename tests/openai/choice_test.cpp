#include "server/openai/choice.h"

#include <gtest/gtest.h>

#include <limits>

#include "formats/json.h"

namespace wick::server::openai {
namespace {

const std::vector<TokenBytes> kTokens{{"é\""}, {"\xE2\x80"}, {"\xA8"}, {"<pad>", true}};
constexpr float kImpossible = -std::numeric_limits<float>::infinity();

Json take_json(Choice& choice) { return Json::parse('{' + choice.take() + '}'); }

TEST(Choices, ChatLogprobsAreJsonWhateverTheToken) {
  ChatLogprobs logprobs(kTokens);
  logprobs.add({.token = 1, .logprob = -0.5F, .top_logprobs = {{0, -0.25F}, {9, kImpossible}}});
  EXPECT_EQ(Json::parse(logprobs.take())["content"], Json::parse(R"([{
      "token": "bytes:\\xe2\\x80", "logprob": -0.5, "bytes": [226, 128], "top_logprobs": [
          {"token": "é\"", "logprob": -0.25, "bytes": [195, 169, 34]},
          {"token": "token_id:9", "logprob": -9999, "bytes": []}]}])"));
}

TEST(Choices, CompletionLogprobsListTheChosenTokenAndCountCharactersAcrossChunks) {
  CompletionChoice choice({}, CompletionLogprobs(kTokens));
  choice.add({.event = {.token = 0}, .text = "é\""});
  choice.take();
  choice.add({.event = {.token = 1, .logprob = -2, .top_logprobs = {{0, -1}}}});
  choice.add({.event = {.token = 2, .logprob = -1, .top_logprobs = {{2, -1}}}, .text = "\u2028"});
  choice.add({.event = {.token = 3, .finish = FinishReason::stop, .is_end_token = true}});
  EXPECT_EQ(choice.finish_reason(), "stop");
  EXPECT_EQ(take_json(choice), Json::parse(R"({"text": "\u2028", "logprobs": {
      "tokens": ["bytes:\\xe2\\x80", "bytes:\\xa8"], "token_logprobs": [-2, -1],
      "top_logprobs": [{"é\"": -1, "bytes:\\xe2\\x80": -2}, {"bytes:\\xa8": -1}],
      "text_offset": [2, 3]}})"));
}

TEST(Choices, OffsetsLeaveOutAFirstSpaceThatTheTextLacks) {
  const std::vector<TokenBytes> tokens{{" Das"}, {" Haus"}, {" "}, {"a"}};
  const auto offsets = [&](const std::vector<std::pair<TokenId, std::string>>& reply) {
    CompletionChoice choice({}, CompletionLogprobs(tokens));
    for (const auto& [token, text] : reply) choice.add({.event = {.token = token}, .text = text});
    return take_json(choice)["logprobs"]["text_offset"].dump();
  };
  EXPECT_EQ(offsets({{0, " Das"}, {1, " Haus"}}), "[0,4]");
  EXPECT_EQ(offsets({{0, "Das"}, {1, " Haus"}}), "[0,3]");
  EXPECT_EQ(offsets({{2, ""}, {3, "a"}, {1, " Haus"}}), "[0,0,1]");
}

TEST(Choices, LineSeparatorsAreEscaped) {
  EXPECT_EQ(CompletionChoice({"\u2028\n"}, {}).take(), R"("text":"\u2028\n","logprobs":null)");
}

}  // namespace
}  // namespace wick::server::openai
