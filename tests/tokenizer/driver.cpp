// Runs a tokenizer over many inputs, for the reference tests and the benchmark. Each line of stdin
// is a JSON request, and gets one line of JSON in reply:
//
//   {"load": MODEL}        the tokenizer for the requests that follow; gives vocab_size
//   {"text": TEXT}         gives ids, bare_ids (no special tokens added) and what "ids" gives
//   {"ids": IDS}           gives text, plain_text (special tokens skipped) and streamed
//   {"time": TEXT}         encodes only; gives count
//
// "load" and "time" also give the seconds of CPU time that they took. A failure gives error.

#include <ctime>
#include <iostream>
#include <optional>

#include "formats/json.h"
#include "wick/error.h"
#include "wick/tokenizer.h"

namespace wick {
namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

Json decode(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
  DecodeStream stream(tokenizer);
  std::string streamed;
  for (const TokenId id : ids) streamed += stream.push(id);
  streamed += stream.finish();
  return {{"text", tokenizer.decode(ids)},
          {"plain_text", tokenizer.decode(ids, {.skip_special_tokens = true})},
          {"streamed", streamed}};
}

Json answer(const Json& request, std::optional<Tokenizer>& current) {
  if (request.contains("load")) {
    current.reset();
    const double start = cpu_seconds();
    current.emplace(request["load"].get<std::string>());
    return {{"seconds", cpu_seconds() - start}, {"vocab_size", current->vocab_size()}};
  }
  if (!current) throw Error("no tokenizer is loaded");
  if (request.contains("ids")) return decode(*current, request["ids"]);
  if (request.contains("time")) {
    const double start = cpu_seconds();
    const std::size_t count = current->encode(request["time"].get_ref<const std::string&>()).size();
    return {{"seconds", cpu_seconds() - start}, {"count", count}};
  }
  const std::string text = request.at("text");
  const std::vector<TokenId> ids = current->encode(text);
  Json reply = decode(*current, ids);
  reply["ids"] = ids;
  reply["bare_ids"] = current->encode(text, {.add_special_tokens = false});
  return reply;
}

}  // namespace
}  // namespace wick

int main() try {
  std::ios::sync_with_stdio(false);
  std::optional<wick::Tokenizer> tokenizer;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      std::cout << wick::answer(wick::parse_json(line, "request"), tokenizer) << '\n';
    } catch (const wick::Error& error) {
      std::cout << wick::Json{{"error", error.what()}} << '\n';
    }
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
