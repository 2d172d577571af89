#include <algorithm>
#include <random>
#include <thread>

#include "text/tokenizer/pipeline.h"
#include "tiny.h"

namespace wick::test {
namespace {

constexpr std::string_view kByteLevel =
    R"("pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false})";

std::string word_piece(const std::vector<std::string>& tokens, int max_chars = 100) {
  return fmt::format(R"({{"unk_token": "?", "max_input_chars_per_word": {}, {}}})", max_chars,
                     vocab(tokens));
}

TEST(Bpe, ReadsMergesAsStringsOrPairs) {
  for (const char* merges :
       {R"("merges": ["#version: 0.2", "b c", "a b"])", R"("merges": [["b", "c"], ["a", "b"]])"}) {
    EXPECT_EQ(tiny(bpe({"a", "b", "c", "ab", "bc"}, merges)).encode("abcab"), (Ids{0, 4, 3}));
  }
}

TEST(Bpe, IgnoresMergesForAWordThatIsAToken) {
  const std::vector<std::string> tokens = {"a", "b", "ab"};
  EXPECT_EQ(tiny(bpe(tokens)).encode("ab"), (Ids{0, 1}));
  EXPECT_EQ(tiny(bpe(tokens, R"("merges": [], "ignore_merges": true)")).encode("ab"), Ids{2});
}

TEST(Bpe, FallsBackToBytesAndDecodesThem) {
  const Tokenizer tokenizer = tiny(byte_model(), R"("decoder": {"type": "ByteFallback"})");
  EXPECT_EQ(tokenizer.encode("깰"), (Ids{0xEA, 0xB9, 0xB0}));
  EXPECT_EQ(tokenizer.decode(Ids{0xEA, 0xB9, 0xB0}), "깰");
}

TEST(Bpe, DropsMarksOrFusesUnknownCharacters) {
  const auto encode = [](std::string_view options) {
    return tiny(bpe({"?", "a"}, fmt::format(R"("merges": [], {})", options))).encode("axya");
  };
  EXPECT_EQ(encode(R"("unk_token": null)"), (Ids{1, 1}));
  EXPECT_EQ(encode(R"("unk_token": "?")"), (Ids{1, 0, 0, 1}));
  EXPECT_EQ(encode(R"("unk_token": "?", "fuse_unk": true)"), (Ids{1, 0, 1}));
  EXPECT_ERROR(encode(R"("unk_token": "<unk>")"), R"(no token for "x")");
}

using Merges = std::vector<std::pair<std::string, std::string>>;

/// BPE by its definition: join the leftmost pair of the first merge that applies, and start over.
std::vector<std::string> merge_slowly(std::string_view word, const Merges& merges) {
  std::vector<std::string> symbols;
  for (const char c : word) symbols.emplace_back(1, c);
  for (std::size_t rank = 0; rank < merges.size();) {
    const auto& merge = merges[rank++];
    const auto pair = std::ranges::adjacent_find(symbols, [&](const auto& left, const auto& right) {
      return left == merge.first && right == merge.second;
    });
    if (pair == symbols.end()) continue;
    *pair += merge.second;
    symbols.erase(pair + 1);
    rank = 0;
  }
  return symbols;
}

TEST(Bpe, MergesShortAndLongWordsAsDefined) {
  std::mt19937 random(8);
  for (int round = 0; round < 40; ++round) {
    std::vector<std::string> tokens = {"a", "b"};
    Merges merges = {{"a", "a"}, {"a", "b"}, {"b", "a"}, {"b", "b"}};
    for (const auto& [left, right] : merges) tokens.push_back(left + right);
    while (merges.size() < 16) {
      const std::pair merge{tokens[random() % tokens.size()], tokens[random() % tokens.size()]};
      if (std::ranges::count(merges, merge) > 0) continue;
      merges.push_back(merge);
      tokens.push_back(merge.first + merge.second);
    }
    std::ranges::shuffle(merges, random);

    tokenization::Vocabulary vocabulary;
    tokenization::MergeList list;
    for (const std::string& token : tokens) vocabulary.add(token, vocabulary.size());
    for (const auto& [left, right] : merges) list.add(left, right);
    const Tokenizer tokenizer =
        tokenization::make_tokenizer({.model = make_bpe(std::move(vocabulary), list, {})});

    std::string word(1 + random() % 250, 'a');
    for (char& c : word) c = random() % 3 == 0 ? 'b' : 'a';
    std::vector<std::string> found;
    for (const TokenId id : tokenizer.encode(word)) found.push_back(tokens[id]);
    EXPECT_EQ(found, merge_slowly(word, merges)) << word;
  }
}

TEST(WordPiece, TakesTheLongestPiecesOrNone) {
  const Tokenizer tokenizer = tiny(word_piece({"?", "a", "ab", "##b", "##c", "!"}, 4),
                                   R"("pre_tokenizer": {"type": "BertPreTokenizer"})");
  EXPECT_EQ(tokenizer.encode("abbc abx a! abbbb"), (Ids{2, 3, 4, 0, 1, 5, 0}));
}

TEST(Unigram, TakesTheLikeliestCutAndFusesUnknowns) {
  const Tokenizer tokenizer = tiny(
      R"({"unk_id": 0, "vocab": [["?", 0], ["a", -1], ["b", -4], ["c", -4], ["ab", -2.5],
                                 ["bc", -3]]})");
  EXPECT_EQ(tokenizer.encode("abc"), (Ids{1, 5}));
  EXPECT_EQ(tokenizer.encode("abxéa"), (Ids{4, 0, 1}));
}

TEST(Metaspace, FollowsThePrependSchemeAfterASpecialToken) {
  const auto encode = [](std::string_view option) {
    const std::string members = fmt::format(
        R"("added_tokens": [{{"id": 2, "content": "<s>", "special": true}}],
           "pre_tokenizer": {{"type": "Metaspace", "replacement": "▁", {}}})",
        option);
    return tiny(bpe({"▁", "a"}), members).encode("a<s>a");
  };
  EXPECT_EQ(encode(R"("prepend_scheme": "always")"), (Ids{0, 1, 2, 0, 1}));
  EXPECT_EQ(encode(R"("prepend_scheme": "first")"), (Ids{0, 1, 2, 1}));
  EXPECT_EQ(encode(R"("prepend_scheme": "never")"), (Ids{1, 2, 1}));
  EXPECT_EQ(encode(R"("add_prefix_space": true)"), (Ids{0, 1, 2, 0, 1}));
  EXPECT_EQ(encode(R"("add_prefix_space": false)"), (Ids{1, 2, 1}));
}

TEST(AddedTokens, HonourTheirFlags) {
  const Tokenizer tokenizer = tiny(byte_model(), R"("normalizer": {"type": "Lowercase"},
    "added_tokens": [
      {"id": 256, "content": "<|user|>", "special": true, "rstrip": true},
      {"id": 257, "content": "<mask>", "special": true, "lstrip": true},
      {"id": 258, "content": "<think>", "special": false, "normalized": false},
      {"id": 259, "content": "Cat", "normalized": true, "single_word": true},
      {"id": 260, "content": "<think>>", "special": true}])");
  EXPECT_EQ(tokenizer.encode(" <|user|> \n\u3000a"), (Ids{' ', 256, 'a'}));
  EXPECT_EQ(tokenizer.encode("a \t<mask> "), (Ids{'a', 257, ' '}));
  EXPECT_EQ(tokenizer.encode("<think>a<think>>"), (Ids{258, 'a', 260}));
  EXPECT_EQ(tokenizer.encode("<THINK>").size(), 7U);
  EXPECT_EQ(tokenizer.encode("CAT cats"), (Ids{259, ' ', 'c', 'a', 't', 's'}));
  EXPECT_EQ(tokenizer.token_to_id("Cat"), 259);
  EXPECT_EQ(tokenizer.token_to_id("Dog"), std::nullopt);
  EXPECT_EQ(tokenizer.vocab_size(), 261);
}

TEST(BertNormalizer, ObeysEachOption) {
  const auto run = [](std::string_view options) {
    return normalized(fmt::format(R"({{"type": "BertNormalizer", {}}})", options), "É\t中\x01");
  };
  EXPECT_EQ(run(R"("lowercase": true, "strip_accents": null)"), "e  中 ");
  EXPECT_EQ(run(R"("lowercase": false, "strip_accents": null)"), "É  中 ");
  EXPECT_EQ(run(R"("lowercase": true, "strip_accents": false)"), "é  中 ");
  EXPECT_EQ(run(R"("lowercase": false, "strip_accents": true)"), "E  中 ");
  EXPECT_EQ(run(R"("clean_text": false, "handle_chinese_chars": false)"), "e\t中\x01");
}

TEST(NormalForms, OrderAndComposeMarks) {
  // The examples of Unicode Standard Annex #15.
  EXPECT_EQ(normalized(R"({"type": "NFD"})", "\u1E9B\u0323"), "\u017F\u0323\u0307");
  EXPECT_EQ(normalized(R"({"type": "NFC"})", "\u1E0B\u0323"), "\u1E0D\u0307");
  EXPECT_EQ(normalized(R"({"type": "NFKD"})", "\u1E9B\u0323"), "s\u0323\u0307");
  EXPECT_EQ(normalized(R"({"type": "NFKC"})", "\u1E9B\u0323"), "\u1E69");
  EXPECT_EQ(normalized(R"({"type": "NFC"})", "\u1100\u1161\u11A8\uAC00\u11A7"),
            "\uAC01\uAC00\u11A7");
}

TEST(Encode, AddsMarkersButNeverPadsOrTruncates) {
  const Tokenizer tokenizer = tiny(byte_model(), R"(
    "truncation": {"max_length": 3}, "padding": {"strategy": {"Fixed": 16}},
    "post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}},
                 {"SpecialToken": {"id": "e"}}],
      "special_tokens": {"s": {"ids": [1, 2]}, "e": {"ids": [3]}}})");
  EXPECT_EQ(tokenizer.encode("abc"), (Ids{1, 2, 'a', 'b', 'c', 3}));
  EXPECT_EQ(tokenizer.encode(""), (Ids{1, 2, 3}));
  EXPECT_EQ(tokenizer.encode("abc", {.add_special_tokens = false}), (Ids{'a', 'b', 'c'}));
}

TEST(Encode, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer = tiny(byte_model());
  for (const char* bytes : {"\xFF", "\x80", "\xC3", "\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80",
                            "\xF0\x8F\x80\x80", "\xF4\x90\x80\x80", "\xE2\x96z"}) {
    EXPECT_ERROR(tokenizer.encode(std::string("ab") + bytes), "not valid UTF-8 at byte 2");
  }
}

TEST(Encode, TakesLongRunsOfOneCharacter) {
  constexpr std::size_t kCount = 400'000;
  const std::string letters(kCount, 'a');
  const std::string merges = R"("merges": ["a a", "aa aa", "Ġ Ġ"])";
  const Tokenizer byte_level = tiny(bpe({"a", "aa", "aaaa", "Ġ", "ĠĠ"}, merges), kByteLevel);
  EXPECT_EQ(byte_level.encode(letters), Ids(kCount / 4, 2));
  EXPECT_EQ(byte_level.encode(std::string(kCount, ' ')), Ids(kCount / 2, 4));
  EXPECT_EQ(tiny(word_piece({"?", "a", "##a"})).encode(letters), Ids{0});
  EXPECT_EQ(tiny(R"({"vocab": [["a", -2], ["aa", -3]]})").encode(letters), Ids(kCount / 2, 1));
  EXPECT_EQ(normalized(R"({"type": "NFD"})", repeat("\u0301\u0323", kCount / 4)),
            repeat("\u0323", kCount / 4) + repeat("\u0301", kCount / 4));
  const Tokenizer stripping =
      tiny(byte_model(), R"("added_tokens": [{"id": 256, "content": " ", "rstrip": true}])");
  EXPECT_EQ(stripping.encode(std::string(kCount, ' ')), Ids(kCount, 256));
}

TEST(Encode, ServesManyThreads) {
  const Tokenizer tokenizer = tiny(bpe({"a", "Ġ", "Ġa"}, R"("merges": ["Ġ a"])"), kByteLevel);
  std::vector<std::thread> threads;
  for (const std::size_t count : {20'000, 20'001, 20'002, 20'003}) {
    threads.emplace_back(
        [&, count] { EXPECT_EQ(tokenizer.encode(repeat(" a", count)), Ids(count, 2)); });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace
}  // namespace wick::test
