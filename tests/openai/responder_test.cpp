#include "server/openai/choice_responder.h"

#include <algorithm>
#include <future>

#include "core/fail.h"
#include "support/tiny_model.h"

namespace wick::server::openai {
namespace {

/// Fails its reply at the third token.
class FailingConstraint final : public TokenConstraint {
 public:
  void fill_mask(std::span<std::uint32_t> words) override { std::ranges::fill(words, ~0U); }
  void accept(TokenId) override {
    if (++tokens_ == 3) fail("it \"broke\"");
  }
  bool is_exhausted() const override { return false; }

 private:
  int tokens_ = 0;
};

/// Ends at its first token, as a chat does at its only call.
class ShortChoice final : public Choice {
 public:
  void add(const GenerationService::Delta&) override { finish_reason_ = "tool_calls"; }
  std::string take() override { return R"("text":"")"; }
  std::string_view finish_reason() const override { return finish_reason_; }

 private:
  std::string_view finish_reason_;
};

/// Yields its response when it is dropped, which is when no job of the request is left.
class RecordingExchange final : public Exchange {
 public:
  ~RecordingExchange() override { dropped.set_value(response_); }

  void respond(HttpResponse response) override { response_ = std::move(response); }
  void begin_stream(HttpResponse head) override { response_ = std::move(head); }
  void write(std::string piece) override { response_.body += piece; }
  void end_stream(std::string last_piece) override { response_.body += last_piece + "(end)"; }
  void on_disconnect(std::function<void()>) override {}

  std::promise<HttpResponse> dropped;

 private:
  HttpResponse response_;
};

std::unique_ptr<Choice> ordinary_choice() {
  return std::make_unique<CompletionChoice>(Echo(), std::nullopt);
}

class Responders : public testing::Test {
 protected:
  /// To a request for two choices, of which the first is an ordinary one.
  HttpResponse answer(bool stream, std::unique_ptr<Choice> second,
                      std::unique_ptr<TokenConstraint> constraint = nullptr) {
    Body body(
        fmt::format(R"({{"n": 2, "max_tokens": 100, "ignore_eos": true, "stream": {}}})", stream));
    auto exchange = std::make_shared<RecordingExchange>();
    std::future<HttpResponse> response = exchange->dropped.get_future();
    auto responder = std::make_shared<ChoiceResponder>(std::move(exchange), ResponseKind{}, model_,
                                                       ReplyOptions(body, model_->rules()));
    responder->add({5, 6}, ordinary_choice());
    responder->add({5, 6}, std::move(second)).request.constraint = std::move(constraint);
    std::exchange(responder, {})->start();
    return response.get();
  }

  const std::string error_ =
      R"({"error":{"message":"it \"broke\"","type":"server_error","param":null,"code":null}})";
  test::TinyModel files_;
  GeneratorLoader loader_{files_.name(), {.context = 128}, "cpu"};
  GenerationService service_{loader_, {.slots = 2}};
  std::shared_ptr<const ServedModel> model_ =
      std::make_shared<const ServedModel>(service_, GenerationSettings{});
};

TEST(ServerErrors, NameNoFolder) {
  const auto shown = [](const std::string& message) {
    return std::string(ApiError(500, message).what());
  };
  EXPECT_EQ(shown("/home/my name/m/a.gguf: has changed"), "a.gguf: has changed");
  EXPECT_EQ(shown("models/m/: has no tokenizer"), "m: has no tokenizer");
  EXPECT_EQ(shown(R"(cuda: cannot open "/var/cache/k.bin" or C:\cache\k.bin)"),
            R"(cuda: cannot open "k.bin" or k.bin)");
  EXPECT_EQ(shown("generate: 1 / 2 of the I/O failed"), "generate: 1 / 2 of the I/O failed");
}

TEST_F(Responders, FailAsAWholeAndCancelTheOtherChoices) {
  const HttpResponse response =
      answer(false, ordinary_choice(), std::make_unique<FailingConstraint>());
  EXPECT_EQ(response.status, 500);
  EXPECT_EQ(response.body, error_);
  EXPECT_EQ(service_.stats().finished_jobs, 0);
}

TEST_F(Responders, EndAFailedStreamWithAnErrorEvent) {
  const HttpResponse response =
      answer(true, ordinary_choice(), std::make_unique<FailingConstraint>());
  EXPECT_EQ(response.status, 200);
  EXPECT_THAT(response.body, testing::HasSubstr(R"("index":1,"text")"));
  EXPECT_THAT(response.body, testing::EndsWith("data: " + error_ + "\n\ndata: [DONE]\n\n(end)"));
}

TEST_F(Responders, GenerateNoMoreForAChoiceThatHasEnded) {
  const HttpResponse response = answer(false, std::make_unique<ShortChoice>());
  EXPECT_EQ(Json::parse(response.body)["usage"]["completion_tokens"], 101);
  EXPECT_EQ(service_.stats().generated_tokens, 101);
  EXPECT_EQ(service_.stats().finished_jobs, 2);
}

}  // namespace
}  // namespace wick::server::openai
