// Follows the masks of schemas, for the reference tests. It takes a tokenizer as its argument, or
// else uses the bytes as tokens. Each line of stdin is a JSON request, and gets a line in reply:
//
//   {"schema": SCHEMA, "walks": N}       gives the ids of N random replies
//   {"schema": SCHEMA, "replies": [IDS]} gives for each whether the masks allow it, and its end
//
// With "strict": false, what masks cannot hold is relaxed. A schema that is refused gives {"error":
// MESSAGE}.

#include <iostream>

#include "walker.h"
#include "wick/error.h"

namespace wick {
namespace {

Json answer(const OrderedJson& request, test::Walker& walker, std::mt19937& random) {
  const grammar::ReplyForm form{
      .schema = request.at("schema"),
      .rigor = request.value("strict", true) ? grammar::Rigor::kStrict : grammar::Rigor::kLenient};
  grammar::CompiledForm compiled;
  Json results = Json::array();
  try {
    compiled = walker.prepare(form);
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
  for (int i = 0; i < request.value("walks", 0); ++i) {
    results.push_back(walker.walk(*walker.start(compiled), random).value());
  }
  for (const OrderedJson& reply : request.value("replies", OrderedJson::array())) {
    auto ids = reply.get<std::vector<TokenId>>();
    ids.push_back(walker.end_token());
    results.push_back(walker.follow(*walker.start(compiled), ids));
  }
  return results;
}

}  // namespace
}  // namespace wick

int main(int argc, char** argv) try {
  using namespace wick;
  test::Walker walker(argc > 1 ? token_bytes(Tokenizer(argv[1])) : test::bytes_and({}));
  std::mt19937 random(8);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(parse_ordered_json(line, "request"), walker, random) << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
