#include "targets.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "../grammar/walker.h"
#include "chat/call_syntaxes.h"
#include "chat/conversation.h"
#include "chat/reply_parser.h"
#include "core/fail.h"
#include "core/tensor_impl.h"
#include "engine/footprint.h"
#include "formats/gguf_header.h"
#include "formats/safetensors_header.h"
#include "tasks/checkpoint.h"
#include "tasks/gguf_sampling.h"
#include "text/gguf/export.h"
#include "text/gguf/import.h"
#include "text/jinja/template.h"
#include "text/tokenizer/inspection.h"
#include "text/tokenizer/load.h"
#include "text/tokenizer/read_pipeline.h"
#include "text/tokenizer/sentence_piece.h"
#include "text/tokenizer/unicode.h"
#include "text/tokenizer/vocabulary_files.h"

namespace wick::fuzz {
namespace {

using tokenization::is_utf8;

/// A whole file; or its JSON, a zero byte and its data, so that a mutation may change their sizes.
void safetensors_file(std::string_view input) {
  std::string file(input);
  if (input.starts_with('{')) {
    const auto [json, data] = halves(input);
    const auto size = std::bit_cast<std::array<char, 8>>(std::uint64_t{json.size()});
    file.assign(size.data(), size.size()).append(json).append(data);
  }
  // An allocation of just this size, so that a read of one more byte is reported.
  const std::vector<char> bytes(file.begin(), file.end());
  const safetensors::Header header =
      safetensors::parse_header(std::as_bytes(std::span(bytes)), "input");
  std::int64_t end = 0;
  for (const safetensors::Entry& entry : header.entries) {
    expect(entry.begin == end, "tensors follow one another");
    end += entry.shape.numel() * size_of(entry.dtype);
    expect(entry.end == end, "a tensor has the bytes that its shape needs");
  }
  expect(header.data_offset + end <= std::ssize(bytes), "tensors lie inside the file");
}

void check_decoding(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
  const std::string text = tokenizer.decode(ids);
  expect(is_utf8(text), "decoded text is UTF-8");
  expect(is_utf8(tokenizer.decode(ids, {.skip_special_tokens = true})), "plain text is UTF-8");
  DecodeStream stream(tokenizer);
  std::string streamed;
  for (const TokenId id : ids) {
    const std::string piece = stream.push(id);
    expect(is_utf8(piece), "each piece of a stream is UTF-8");
    streamed += piece;
  }
  expect(streamed + stream.finish() == text, "a stream adds up to the decoded text");
}

void exercise(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<TokenId> any_ids(text.size());
  std::ranges::transform(text, any_ids.begin(), [&](char byte) {
    return static_cast<TokenId>(static_cast<unsigned char>(byte) % (tokenizer.vocab_size() + 1));
  });
  check_decoding(tokenizer, any_ids);
  const std::vector<TokenId> ids = tokenizer.encode(text, {.add_special_tokens = false});
  for (const TokenId id : ids) expect(id >= 0 && id < tokenizer.vocab_size(), "ids are in range");
  check_decoding(tokenizer, ids);
  std::vector<TokenId> located;
  for (const LocatedToken& token : locate_tokens(tokenizer, text, {.add_special_tokens = false})) {
    const auto [begin, end] = token.range.value();
    expect(begin <= end && end <= text.size() && is_utf8(text.substr(begin, end - begin)),
           "a token stems from whole characters of the text");
    located.push_back(token.id);
  }
  expect(located == ids, "located tokens are the encoded ones");
}

/// The tokenizer that comes back from a GGUF file.
Tokenizer through_gguf(std::string_view json, std::int64_t rows) {
  gguf::Metadata metadata;
  add_text_metadata(metadata,
                    {.tokenizer = tokenization::parse_document(json, "input"), .origin = "input"},
                    rows);
  try {
    return import_tokenizer(metadata).value();
  } catch (const Error&) {
    throw std::logic_error("what is exported can be imported");
  }
}

/// A tokenizer.json, a zero byte and a text. If the text starts with "!", GGUF is tried too.
void tokenizer_json(std::string_view input) {
  constexpr std::int64_t kRows = 300;
  const auto [json, text] = halves(input);
  exercise(parse_tokenizer(json, "input"), text);
  if (text.starts_with('!')) exercise(through_gguf(json, kRows), text);
}

/// A file of SentencePiece's, a tekken.json or a file of tiktoken's, by its first byte.
void vocabulary_file(std::string_view input) {
  using namespace tokenization;
  Document document = input.starts_with('\n')  ? to_document(parse_sentence_piece(input))
                      : input.starts_with('{') ? parse_tekken(parse_json(input, "input"))
                                               : parse_tiktoken(input);
  exercise(make_tokenizer(read_pipeline(std::move(document))), "<s> abc  ab\té中 1");
}

void check_entries(const gguf::Header& header, std::int64_t file_bytes) {
  std::int64_t end = 0;
  for (const gguf::Entry& entry : header.entries) {
    const std::int64_t size = byte_size(entry.shape, entry.dtype);
    expect(size == 0 || entry.offset >= end, "tensors do not overlap");
    end = std::max(end, entry.offset + size);
    expect(entry.offset > 0 && end <= file_bytes, "tensors lie inside the file");
  }
}

void check_rewriting(const gguf::Header& header) {
  const std::string bytes = gguf::format_header(header.metadata, header.entries, "output");
  const gguf::Metadata copy = gguf::parse_metadata(std::as_bytes(std::span(bytes)), "output");
  expect(copy.keys() == header.metadata.keys(), "keys are written back in order");
  for (const std::string_view key : copy.keys()) {
    expect(copy.find(key)->bytes == header.metadata.find(key)->bytes, "values are written back");
  }
}

void read_value(const gguf::Metadata& metadata, std::string_view key) {
  const gguf::Value& value = *metadata.find(key);
  if (value.type == gguf::Type::array) return;
  if (!value.is_array) {
    if (value.type == gguf::Type::text)
      metadata.text(key);
    else if (value.type == gguf::Type::flag)
      metadata.flag(key);
    else
      metadata.number(key);
    return;
  }
  const std::size_t count = value.type == gguf::Type::text   ? metadata.texts(key).size()
                            : value.type == gguf::Type::flag ? metadata.integers(key).size()
                                                             : metadata.numbers(key).size();
  expect(std::cmp_equal(count, value.count), "an array has the elements that it announces");
}

/// A GGUF file. Its tokenizer gets the value of the key "text".
void gguf_file(std::string_view input) {
  const gguf::Header header = gguf::parse_header(std::as_bytes(std::span(input)), "input");
  const gguf::Metadata& metadata = header.metadata;
  check_entries(header, std::ssize(input));
  check_rewriting(header);
  for (const std::string_view key : metadata.keys()) read_value(metadata, key);

  for (const TokenId id : read_end_tokens(metadata)) expect(id >= 0, "end tokens are ids");
  for (const auto& [name, token] : import_chat_settings(metadata).tokens) {
    expect(is_utf8(token), "a template's variables are UTF-8");
  }
  if (const std::optional<Tokenizer> tokenizer = import_tokenizer(metadata)) {
    exercise(*tokenizer, metadata.text("text").value_or(""));
  }
}

/// A GGUF file, which is loaded and run.
void gguf_model(std::string_view input) {
  const auto bytes = std::as_bytes(std::span(input));
  const gguf::Header header = gguf::parse_header(bytes, "input");
  TensorMap tensors;
  for (const gguf::Entry& entry : header.entries) {
    const auto data = bytes.subspan(entry.offset, byte_size(entry.shape, entry.dtype));
    tensors.emplace(entry.name, Tensor::from_bytes(data, entry.shape, entry.dtype));
  }
  gguf::read_sampling(header.metadata);
  const ModelConfig config = ModelConfig::of_gguf(header.metadata, tensors);
  const Weights weights = laid_out(
      map_weights([&] { return config.blueprint->from_gguf(tensors); }, "input", {}), config);
  Footprint::of(config.build, weights);

  const LoadedModel decoder(config.build, weights);
  const std::vector<std::int32_t> ids(std::min<std::int64_t>(config.context, 3));
  const Tensor logits = decoder.logits(decoder.forward(Batch::pack({&ids, 1}, Device::cpu())));
  expect(logits.shape() == Shape{std::ssize(ids), config.vocabulary}, "each token has its logits");
}

/// A template, a zero byte and a request.
void chat_template(std::string_view input) {
  const auto [source, request] = halves(input);
  const jinja::Template parsed(source, "input");
  Conversation conversation(request.empty() ? R"([{"role": "user", "content": "Hi"}])" : request);
  conversation.variables.emplace_back("messages", conversation.messages);
  expect(is_utf8(parsed.render(conversation.variables).bytes()), "a prompt is UTF-8");
}

void read_reply(ReplyParser parser, std::string_view reply) {
  ReplyParser streaming = parser;
  ReplyParts whole, streamed;
  parser.push(reply, whole);
  parser.finish(whole);
  for (const char& c : reply) streaming.push({&c, 1}, streamed);
  streaming.finish(streamed);
  expect(streamed == whole, "a stream adds up to the whole reply");
  if (!is_utf8(reply)) return;
  expect(is_utf8(whole.reasoning) && is_utf8(whole.content), "a reply's parts are UTF-8");
  for (const ToolCall& call : whole.calls) {
    expect(is_utf8(call.name) && Json::parse(call.arguments).is_object(), "a call is JSON");
  }
}

/// The parameters of a tool `f`, a zero byte and a reply, which is read in every syntax.
void chat_reply(std::string_view input) {
  const auto [schema, reply] = halves(input);
  const OrderedJson parameters = parse_ordered_json(schema, "input");
  for (const CallSyntax* calls : kCallSyntaxes) {
    const auto rules = std::make_shared<const CallRules>(CallRules{*calls, {{"f", parameters}}});
    for (const ReasoningSyntax* reasoning : kReasoningSyntaxes)
      read_reply({{reasoning}, rules}, reply);
  }
}

/// A JSON Schema, a zero byte and a seed for a random reply.
void json_schema(std::string_view input) {
  static test::Walker walker(
      test::bytes_and({{"\":\""}, {"\",\""}, {"},{"}, {"\"]}"}, {"é"}, {"10"}}));
  const auto [schema, seed] = halves(input);
  const auto constraint = walker.compile({.schema = parse_ordered_json(schema, "input")});
  std::seed_seq seeds(seed.begin(), seed.end());
  std::mt19937 random(seeds);
  std::optional<std::vector<TokenId>> ids;
  try {
    ids = walker.walk(*constraint, random);
  } catch (const Error&) {
    throw std::logic_error("the masks lead to no dead end");
  }
  if (!ids) return;
  std::string reply;
  for (const TokenId id : *ids) reply += walker.bytes(id);
  expect(Json::accept(reply), "a reply is JSON");
}

}  // namespace

Target find_target(std::string_view name) {
  if (name == "gguf") return gguf_file;
  if (name == "model") return gguf_model;
  if (name == "npy") return npy_file;
  if (name == "npz") return npz_file;
  if (name == "pytorch") return pytorch_file;
  if (name == "quantized") return quantized_checkpoint;
  if (name == "reply") return chat_reply;
  if (name == "safetensors") return safetensors_file;
  if (name == "schema") return json_schema;
  if (name == "tokenizer") return tokenizer_json;
  if (name == "vocabulary") return vocabulary_file;
  if (name == "template") return chat_template;
  fail(
      "there is no fuzz target {}; choose gguf, model, npy, npz, pytorch, quantized, reply, "
      "safetensors, schema, tokenizer, vocabulary or template",
      quote(name));
}

}  // namespace wick::fuzz
