#include "server/tei/token_routes.h"

#include "core/fail.h"
#include "server/tei/errors.h"
#include "server/tei/json_text.h"
#include "server/tei/large_answers.h"
#include "text/tokenizer/inspection.h"

namespace wick::server::tei {
namespace {

void append_token(std::string& text, const LocatedToken& token, std::string_view source) {
  if (!token.range) {
    text += fmt::format(R"({{"id":{},"text":{},"special":true,"start":null,"stop":null}})",
                        token.id, json_text(token.spelling));
    return;
  }
  const auto [start, stop] = *token.range;
  text += fmt::format(R"({{"id":{},"text":{},"special":false,"start":{},"stop":{}}})", token.id,
                      json_text(source.substr(start, stop - start)), start, stop);
}

std::string tokenize_texts(const Tokenizer& tokenizer, const InputRules& rules, const Field& body) {
  const EncodeOptions options{.add_special_tokens = body["add_special_tokens"].boolean_or(true)};
  const std::string prompt(rules.prompt(body));
  const Field inputs = body.at("inputs");
  const std::vector<Field> texts =
      inputs.json().is_array() ? inputs.batch(rules.max_client_batch_size) : std::vector{inputs};
  std::string answer;
  append_array(answer, texts.size(), [&](std::size_t i) {
    const Item item = with_text({}, texts[i]);
    const std::string source = prompt + std::string(rules.shorten(item.first, item));
    const std::vector<LocatedToken> tokens = locate_tokens(tokenizer, source, options);
    append_array(answer, tokens.size(),
                 [&](std::size_t j) { append_token(answer, tokens[j], source); });
  });
  return answer;
}

std::string decode_ids(const Tokenizer& tokenizer, const InputRules& rules, const Field& body) {
  const DecodeOptions options{.skip_special_tokens = body["skip_special_tokens"].boolean_or(true)};
  const Field ids = body.at("ids");
  const std::vector<Field> rows =
      ids.holds_ids() ? std::vector{ids} : ids.batch(rules.max_client_batch_size);
  std::string answer;
  append_array(answer, rows.size(), [&](std::size_t i) {
    answer += json_text(tokenizer.decode(rows[i].ids(), options));
  });
  return answer;
}

}  // namespace

std::vector<Route> token_routes(const std::optional<Tokenizer>& tokenizer,
                                const InputRules& rules) {
  const LargeAnswers large_answers;
  const auto route = [&](const char* path, auto answer) {
    const auto handle = [=](const HttpRequest& request, const std::shared_ptr<Exchange>& exchange) {
      if (!tokenizer) throw ApiError(424, "the model has no tokenizer");
      HttpResponse response;
      try {
        response.body = answer(*tokenizer, rules, Field(parse_body(request)));
      } catch (const ApiError&) {
        throw;
      } catch (const Error& error) {
        throw ApiError(422, error.what(), "", "Tokenizer");
      }
      large_answers.reserve(response.body.size(), *exchange);
      exchange->respond(std::move(response));
    };
    return Route{.method = "POST", .path = path, .handle = handle, .refuse = refuse};
  };
  return {route("/tokenize", tokenize_texts), route("/decode", decode_ids)};
}

}  // namespace wick::server::tei
