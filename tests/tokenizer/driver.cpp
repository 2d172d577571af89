// Runs a tokenizer over many inputs, for the reference tests and the benchmark. Each line of stdin
// is a JSON request, and gets one line of JSON in reply:
//
//   {"load": MODEL}        the tokenizer for the requests that follow; gives vocab_size
//   {"text": TEXT}         gives ids, bare_ids (no special tokens added) and what "ids" gives
//   {"ids": IDS}           gives text, plain_text (special tokens skipped) and streamed
//   {"locate": TEXT}       gives the id, spelling and range of each token
//   {"input": {"first": TEXT, "second": TEXT, "special": BOOL, "max_tokens": N, "left": BOOL}}
//                          gives ids and type_ids; "second" may be null
//   {"token_bytes": null}  gives the bytes of each token, and whether it is special
//   {"time": TEXT}         encodes only; gives count
//   {"export": MODEL, "to": FILE, "rows": N, "end_tokens": IDS, "architecture": NAME}
//                          writes a GGUF file with no tensors; gives warnings
//   {"end_tokens": FILE}   gives the ids that end a reply in a GGUF file
//
// "load" and "time" also give the seconds of CPU time that they took. A failure gives error.

#include <ctime>
#include <iostream>
#include <optional>

#include "formats/gguf.h"
#include "formats/json.h"
#include "text/gguf/export.h"
#include "text/gguf/import.h"
#include "text/tokenizer/inspection.h"
#include "text/tokenizer/model_input.h"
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

Json locate(const Tokenizer& tokenizer, const std::string& text) {
  Json tokens = Json::array();
  for (const auto& [id, spelling, range] : locate_tokens(tokenizer, text)) {
    tokens.push_back({id, spelling, range ? Json(*range) : Json()});
  }
  return tokens;
}

Json model_input(const Tokenizer& tokenizer, const Json& request) {
  const std::string first = request.at("first");
  std::optional<std::string> second;
  if (!request.at("second").is_null()) second = request["second"].get<std::string>();
  const ModelInput input = encode_input(tokenizer, first, second,
                                        {.add_special_tokens = request.at("special").get<bool>(),
                                         .max_tokens = request.at("max_tokens").get<std::int64_t>(),
                                         .truncate_left = request.at("left").get<bool>()});
  return {{"ids", input.ids}, {"type_ids", input.type_ids}};
}

Json list_bytes(const Tokenizer& tokenizer) {
  Json tokens = Json::array();
  for (const auto& [bytes, special] : token_bytes(tokenizer)) {
    tokens.push_back({std::vector<std::uint8_t>(bytes.begin(), bytes.end()), special});
  }
  return tokens;
}

Json export_gguf(const Json& request) {
  const auto warnings = std::make_shared<Json>(Json::array());
  set_warning_handler([=](std::string_view warning) { warnings->push_back(warning); });
  gguf::Metadata metadata;
  metadata.set("general.architecture", request.at("architecture").get<std::string>());
  metadata.set("general.name", request.at("architecture").get<std::string>());
  add_text_metadata(metadata, *ModelSource::open(request.at("export").get<std::string>()),
                    request.at("rows").get<std::int64_t>(),
                    request.at("end_tokens").get<std::vector<TokenId>>());
  gguf::save(request.at("to").get<std::string>(), std::move(metadata), {}, nullptr);
  return {{"warnings", *warnings}};
}

Json answer(const Json& request, std::optional<Tokenizer>& current) {
  if (request.contains("export")) return export_gguf(request);
  if (request.contains("end_tokens")) {
    return read_end_tokens(gguf::read_metadata(request["end_tokens"].get<std::string>()));
  }
  if (request.contains("load")) {
    current.reset();
    const double start = cpu_seconds();
    current.emplace(request["load"].get<std::string>());
    return {{"seconds", cpu_seconds() - start}, {"vocab_size", current->vocab_size()}};
  }
  if (!current) throw Error("no tokenizer is loaded");
  if (request.contains("ids")) return decode(*current, request["ids"]);
  if (request.contains("locate")) return locate(*current, request["locate"]);
  if (request.contains("input")) return model_input(*current, request["input"]);
  if (request.contains("token_bytes")) return list_bytes(*current);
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
