#include <random>

#include "text/tokenizer/unicode.h"
#include "tiny.h"

namespace wick::test {
namespace {

using Pieces = std::vector<std::string>;

/// The text of each id, and then of the end.
Pieces stream(const Tokenizer& tokenizer, const Ids& ids, const Ids& context = {}) {
  DecodeStream decoder(tokenizer, context);
  Pieces pieces;
  for (const TokenId id : ids) pieces.push_back(decoder.push(id));
  pieces.push_back(decoder.finish());
  return pieces;
}

Tokenizer llama() {
  return tiny(bpe({"▁a", "b", "<0xEA>", "<0xB9>", "<0xB0>", "<0x0A>"}), R"(
    "added_tokens": [{"id": 6, "content": "<s>", "special": true}, {"id": 7, "content": "<think>"}],
    "decoder": {"type": "Sequence", "decoders": [
      {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
      {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]})");
}

/// The tokens 2, 3 and 4 are the bytes EA, B9 and B0, as in `llama`.
Tokenizer gpt2() {
  return tiny(bpe({"Ġa", "b", "ê", "¹", "°", "bê", "中 é"}), R"("decoder": {"type": "ByteLevel"})");
}

TEST(Decode, GivesNoTextForIdsBeyondTheVocabulary) {
  EXPECT_EQ(llama().decode(Ids{151'935, 0, 8, -1, INT32_MAX, INT32_MIN, 1}), "ab");
  EXPECT_EQ(stream(llama(), {8, 0}), (Pieces{"", "a", ""}));
  const Tokenizer sparse = tiny(R"({"vocab": {"a": 0, "b": 5}, "merges": []})");
  EXPECT_EQ(sparse.vocab_size(), 6);
  EXPECT_EQ(sparse.decode(Ids{0, 3, 5}), "a b");
}

TEST(Decode, SkipsOnlySpecialTokens) {
  EXPECT_EQ(llama().decode(Ids{6, 0, 7}), "<s> a<think>");
  EXPECT_EQ(llama().decode(Ids{6, 0, 7}, {.skip_special_tokens = true}), "a<think>");
  EXPECT_EQ(DecodeStream(llama(), {}, {.skip_special_tokens = true}).push(6), "");
}

TEST(Decode, KeepsATokenThatIsNotSpelledInBytes) { EXPECT_EQ(gpt2().decode(Ids{6}), "中 é"); }

TEST(DecodeStream, HoldsBackAnIncompleteCharacter) {
  EXPECT_EQ(stream(llama(), {2, 3, 4, 5}), (Pieces{"", "", "깰", "\n", ""}));
  EXPECT_EQ(stream(gpt2(), {5, 3, 4}), (Pieces{"b", "", "깰", ""}));
}

TEST(DecodeStream, ReplacesOnlyInvalidBytes) {
  for (const Tokenizer& tokenizer : {llama(), gpt2()}) {
    EXPECT_EQ(stream(tokenizer, {3, 2, 3, 4, 2, 1, 2}),
              (Pieces{"\uFFFD", "", "", "깰", "", "\uFFFDb", "", "\uFFFD"}));
  }
  EXPECT_EQ(llama().decode(Ids{2, 3}), "\uFFFD\uFFFD");
  EXPECT_EQ(gpt2().decode(Ids{2, 3}), "\uFFFD");
}

TEST(DecodeStream, TakesItsSpacingFromTheContext) {
  EXPECT_EQ(stream(llama(), {0, 0}), (Pieces{"a", " a", ""}));
  EXPECT_EQ(stream(llama(), {0}, {1}), (Pieces{" a", ""}));
  EXPECT_EQ(stream(llama(), {4}, {1, 2, 3}), (Pieces{"깰", ""}));
  const Tokenizer bert = tiny(bpe({"a", "##b", "."}), R"("decoder": {"type": "WordPiece"})");
  EXPECT_EQ(stream(bert, {1, 0, 2}, {0}), (Pieces{"b", " a", ".", ""}));
}

TEST(DecodeStream, HoldsBackWhatTheEndWouldRemove) {
  const Tokenizer suffixed = tiny(bpe({"a", "b</w>"}), R"("decoder": {"type": "BPEDecoder"})");
  EXPECT_EQ(stream(suffixed, {1, 0, 1}), (Pieces{"b", " a", "b", ""}));
  const Tokenizer stripped = tiny(bpe({"a", "_"}), R"("decoder": {"type": "Sequence", "decoders": [
    {"type": "Fuse"}, {"type": "Strip", "content": "_", "start": 1, "stop": 1}]})");
  EXPECT_EQ(stream(stripped, {1, 1, 0, 1, 1}), (Pieces{"", "", "_a", "", "_", ""}));
}

TEST(DecodeStream, PiecesAreUtf8AndAddUpToTheWholeText) {
  std::mt19937 random(8);
  for (const Tokenizer& tokenizer : {llama(), gpt2()}) {
    for (int round = 0; round < 500; ++round) {
      Ids ids(random() % 12);
      for (TokenId& id : ids) id = static_cast<TokenId>(random() % 9);
      std::string text;
      for (const std::string& piece : stream(tokenizer, ids)) {
        EXPECT_TRUE(tokenization::is_utf8(piece));
        text += piece;
      }
      EXPECT_EQ(text, tokenizer.decode(ids));
    }
  }
}

}  // namespace
}  // namespace wick::test
