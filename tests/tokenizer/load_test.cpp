#include "text/tokenizer/normalizers.h"
#include "tiny.h"

namespace wick::test {
namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

std::string definition(const std::vector<std::string>& tokens) {
  return fmt::format(R"({{"model": {}}})", bpe(tokens));
}

std::string sequence(std::string_view list, const std::string& stage, std::size_t count) {
  return fmt::format(R"({{"type": "Sequence", "{}": [{}{}]}})", list,
                     repeat(stage + ",", count - 1), stage);
}

TEST(LoadTokenizer, FindsTheFileFromAFolderOrAnyFileInIt) {
  const TempDir folder;
  const auto size = [](const std::filesystem::path& path) {
    return Tokenizer(path.string()).vocab_size();
  };
  EXPECT_EQ(size(folder.write("tokenizer.json", "\xEF\xBB\xBF" + definition({"a"}) + "\r\n")), 1);
  EXPECT_EQ(size(folder.path()), 1);
  EXPECT_EQ(size(folder.write("config.json", R"({"model": "llama", "vocab_size": 9})")), 1);
  EXPECT_EQ(size(folder.write("model.safetensors", std::string("{\0\0\0\0\0\0\0{}", 10))), 1);
  EXPECT_EQ(size(folder.write("other.json", definition({"a", "b"}))), 2);
  EXPECT_EQ(size(folder.write("0123abcd", definition({"a", "b", "c"}))), 3);
}

TEST(LoadTokenizer, SaysHowToGetAMissingFile) {
  const TempDir folder;
  const std::string model = folder.write("vocab.json", "{}").string();
  EXPECT_FALSE(load_tokenizer(*ModelSource::open(model)).has_value());
  EXPECT_ERROR(Tokenizer{model}, "or vocab.json with merges.txt; copy the tokenizer's files");
}

TEST(LoadTokenizer, NamesABrokenFile) {
  const TempDir folder;
  for (const auto& [content, message] : Cases{
           {"", "not valid JSON"},
           {R"({"model": {"vocab": {"a": 0)", "not valid JSON"},
           {"version https://git-lfs.github.com/spec/v1", "this is a Git LFS pointer"},
           {repeat("[", 100'000), "JSON is nested deeper than the limit"},
           {"[]", "this is not a tokenizer"},
       }) {
    folder.write("tokenizer.json", content);
    EXPECT_ERROR(Tokenizer{folder.path().string()}, "tokenizer.json: " + message);
  }
}

TEST(LoadTokenizer, RefusesABrokenModel) {
  for (const auto& [model, message] : Cases{
           {R"({"type": "Magic", "vocab": {}})", R"(model.type: "Magic" is not supported)"},
           {R"({"vocab": {"a": 4000000000}})", "ids go from 0 to the limit of 4194303"},
           {R"({"vocab": {"a": -1}})", "has id -1"},
           {R"({"vocab": {"a": 18446744073709551615}})", R"(the id of "a" is not)"},
           {R"({"vocab": {"a": 1.5}})", R"(the id of "a" is not)"},
           {R"({"vocab": {"a": {}}})", R"(the id of "a" is not)"},
           {R"({"vocab": {"a": 0, "b": 0}})", "share the id 0"},
           {R"({"type": "BPE", "vocab": 3, "merges": []})", "no model.vocab"},
           {R"({"type": "BPE", "vocab": {}})", "model.merges: expected a list"},
           {bpe({repeat("a", 5000)}), "limit of 4096 bytes"},
           {bpe({"a"}, R"("merges": ["a b"])"), R"(needs the token "b")"},
           {bpe({"a"}, R"("merges": ["a a"])"), R"(needs the token "aa")"},
           {bpe({"a"}, R"("merges": ["a"])"), "expected two tokens"},
           {bpe({"a"}, R"("merges": [["a"]])"), "expected two tokens"},
           {bpe({"a"}, R"("merges": [["a", "a", "a"]])"), "expected two tokens"},
           {bpe({"a"}, R"("merges": [["a", 1]])"), "expected two tokens"},
           {bpe({"a"}, R"("merges": ["a a"], "continuing_subword_prefix": "##")"), "lacks the"},
           {bpe({"a"}, R"("merges": [], "dropout": 0.1)"), "model.dropout: random merges"},
           {bpe({"a"}, R"("merges": [], "fuse_unk": 1)"), "must be true or false, but is 1"},
           {R"({"vocab": []})", "needs tokens"},
           {R"({"vocab": [["a", "b"]]})", "expected [token, score]"},
           {R"({"vocab": [["a", 0]], "unk_id": 1})", "id 1 is not in the vocabulary"},
       }) {
    EXPECT_ERROR(tiny(model), message) << model;
  }
}

TEST(LoadTokenizer, RefusesStagesByName) {
  for (const auto& [members, message] : Cases{
           {R"("version": "2.0")", R"(tiny.json: version: "2.0" is not supported)"},
           {R"("normalizer": {"type": "Magic"})", R"(normalizer.type: "Magic" is not supported)"},
           {R"("normalizer": {})", "normalizer.type: must be a string, but is missing"},
           {R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "!"})", "base64"},
           {R"("normalizer": )" + sequence("normalizers", R"({"type": "NFC"})", 65), "limit of 64"},
           {R"("pre_tokenizer": )" + sequence("pretokenizers", R"({"type": "UnicodeScripts"})", 1),
            R"(pretokenizers[0].type: "UnicodeScripts" is not supported)"},
           {R"("pre_tokenizer": {"type": "Punctuation", "behavior": "Eaten"})",
            R"("Eaten" is not)"},
           {R"("pre_tokenizer": {"type": "Metaspace", "replacement": ""})", "one character"},
           {R"("pre_tokenizer": {"type": "FixedLength", "length": 0})", "at least 1"},
           {R"("post_processor": {"type": "Magic"})", R"("Magic" is not supported)"},
           {R"("post_processor": {"type": "TemplateProcessing", "single": []})", "the text once"},
           {R"("post_processor": {"type": "BertProcessing", "cls": ["a", 9999999999]})",
            "cls[1]: must be an integer from 0 to 4194303"},
           {R"("decoder": {"type": "CTC"})", R"("CTC" is not supported)"},
           {R"("decoder": )" + sequence("decoders", R"({"type": "ByteLevel"})", 2), "after Fuse"},
           {R"("added_tokens": [{"id": 9999999999, "content": "a"}])", "added_tokens[0].id"},
       }) {
    EXPECT_ERROR(tiny(bpe({"a"}), members), message) << members;
  }
}

TEST(LoadTokenizer, StopsRulesThatGrowTextExponentially) {
  const std::string doubling =
      R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"})";
  const std::string normalizer = R"("normalizer": )" + sequence("normalizers", doubling, 60);
  const std::string decoder = R"("decoder": )" + sequence("decoders", doubling, 60);
  const std::string respelling =
      R"("pre_tokenizer": )" + sequence("pretokenizers", R"({"type": "ByteLevel"})", 60);
  constexpr const char* kMessage = "past the limit of 32 times its size";
  EXPECT_ERROR(tiny(bpe({"a"}), normalizer).encode("a"), kMessage);
  EXPECT_ERROR(tiny(bpe({"a"}), normalizer + R"(, "added_tokens": [{"id": 0, "content": "a"}])"),
               kMessage);
  EXPECT_ERROR(tiny(bpe({"a"}), respelling).encode("é"), kMessage);
  EXPECT_ERROR(tiny(bpe({"a"}), decoder).decode(Ids{0}), kMessage);
}

TEST(LoadTokenizer, LeavesRoomForTheLongestDecomposition) {
  const Tokenizer tokenizer = tiny(byte_model(), R"("normalizer": {"type": "NFKD"},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false})");
  EXPECT_EQ(tokenizer.encode(repeat("\uFDFA", 1000)).size(), 2U * 33 * 1000);
}

/// A table whose one key is "a": the root leads to unit 'a', and that to the leaf beside it.
std::string charsmap(char value, std::string_view replacements) {
  std::string trie(1024, '\0');
  trie.replace(std::size_t{4} * 'a', 2, "a\x05");
  trie.replace(std::size_t{4} * ('a' ^ 1), 4, {value, 0, 0, '\x80'});
  return std::string("\0\4\0\0", 4).append(trie).append(replacements);
}

TEST(Charsmap, ReplacesWhatItLists) {
  using namespace tokenization;
  Text text = Text::from_input("banana", true);
  Matcher matcher;
  normalize({normalizers::precompiled(charsmap(1, {"xé\0y", 5}))}, text, matcher);
  EXPECT_EQ(text.bytes, "bénéné");
}

TEST(Charsmap, IsCheckedWhenLoaded) {
  for (const auto& [blob, message] : Cases{
           {"", "too short"},
           {"\xFC\xFF\xFF\xFF", "claims a trie of 4294967292 bytes"},
           {charsmap(0, "x").substr(0, 500), "claims a trie of 1024 bytes"},
           {charsmap(0, "\xFF"), "not UTF-8"},
           {charsmap(9, "x"), "points outside"},
           {charsmap(1, "é"), "points outside"},
       }) {
    EXPECT_ERROR(tokenization::normalizers::precompiled(blob), message);
  }
}

}  // namespace
}  // namespace wick::test
