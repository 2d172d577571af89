#include "text/tokenizer/classes.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "text/tokenizer/read_pipeline.h"
#include "text/tokenizer/settings.h"
#include "text/tokenizer/stages.h"

namespace wick::tokenization {
namespace {

/// Looks up the tokens that a class puts around a text.
class MarkerFinder {
 public:
  MarkerFinder(const Document& document, const Settings& settings, const TokenizerClass& kind)
      : named_(settings.named_tokens(kind)),
        added_(document.added_tokens, document.vocabulary, {}) {}

  bool has(const std::string& role) const { return named_.contains(role); }

  stages::Marker spelled(const std::string& content) const {
    const TokenId id = added_.find(content);
    if (id == kNone) fail("it lacks the special token {}, which its class needs", quote(content));
    return {content, id};
  }

  stages::Marker operator[](const std::string& role) const {
    if (!has(role)) fail("its class needs a {}; name one in tokenizer_config.json", role);
    return spelled(named_.at(role).content);
  }

 private:
  std::map<std::string, AddedToken> named_;
  AddedTokens added_;
};

bool is_tokenizer_json(const Settings& settings) {
  return settings.file->format == VocabularyFormat::kTokenizerJson;
}

void set_start_and_end(Document& document, const Settings& settings, const MarkerFinder& markers,
                       bool usually_starts) {
  const auto side = [&](const std::string& role, bool usually) {
    const bool adds = settings.config.flag("add_" + role, usually) && markers.has(role);
    return adds ? std::vector{markers[role]} : std::vector<stages::Marker>{};
  };
  (*document.json)["post_processor"] =
      stages::wrapping(side("bos_token", usually_starts), side("eos_token", false));
}

/// `add_bos_token` and `add_eos_token` count only where no tokenizer.json has a say.
void set_general_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  if (is_tokenizer_json(settings)) return;
  set_start_and_end(document, settings, {document, settings, kind},
                    settings.file->format == VocabularyFormat::kTekken);
}

void set_bert_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  const MarkerFinder markers(document, settings, kind);
  const bool lowercase = settings.config.flag("do_lower_case", true);
  Json& json = *document.json;
  json["normalizer"] = {
      {"type", "BertNormalizer"},
      {"lowercase", lowercase},
      {"strip_accents", settings.config.flag("strip_accents", lowercase)},
      {"handle_chinese_chars", settings.config.flag("tokenize_chinese_chars", true)}};
  json["pre_tokenizer"] = stages::plain("BertPreTokenizer");
  json["model"]["unk_token"] = markers["unk_token"].first;
  json["post_processor"] = {
      {"type", "BertProcessing"}, {"cls", markers["cls_token"]}, {"sep", markers["sep_token"]}};
  json["decoder"] = stages::plain("WordPiece");
}

void set_mpnet_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  set_bert_stages(document, settings, kind);
  (*document.json)["post_processor"].update(
      {{"type", "RobertaProcessing"}, {"add_prefix_space", false}});
}

void set_prefix_space(Json& stage, bool adds) {
  if (stage.at("type") == "ByteLevel") stage["add_prefix_space"] = adds;
  if (stage.at("type") != "Sequence") return;
  for (Json& inner : stage.at("pretokenizers")) set_prefix_space(inner, adds);
}

/// transformers also replaces the pattern of a tokenizer.json with GPT-2's, which is not the one
/// that models such as SmolLM2 were trained with.
void set_gpt2_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  set_prefix_space((*document.json)["pre_tokenizer"],
                   settings.config.flag("add_prefix_space", false));
  set_general_stages(document, settings, kind);
}

void set_qwen2_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  if (settings.file->format == VocabularyFormat::kVocabularyAndMerges) {
    (*document.json)["normalizer"] = stages::plain("NFC");
    (*document.json)["pre_tokenizer"] = stages::bytes_by_pattern(pre_tokenizers::kQwen2Pattern);
  }
  set_gpt2_stages(document, settings, kind);
}

void set_kimi_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  if (settings.file->format == VocabularyFormat::kTiktoken) {
    (*document.json)["pre_tokenizer"] = stages::bytes_by_pattern(pre_tokenizers::kKimiPattern);
  }
  set_general_stages(document, settings, kind);
}

void set_roberta_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  set_gpt2_stages(document, settings, kind);
  const MarkerFinder markers(document, settings, kind);
  (*document.json)["post_processor"] = stages::roberta(
      markers["cls_token"], markers["sep_token"], settings.config.flag("trim_offsets", true),
      settings.config.flag("add_prefix_space", false));
}

void set_whisper_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  set_gpt2_stages(document, settings, kind);
  if (is_tokenizer_json(settings)) return;
  const MarkerFinder markers(document, settings, kind);
  (*document.json)["post_processor"] = stages::wrapping(
      {markers.spelled("<|startoftranscript|>"), markers.spelled("<|notimestamps|>")},
      {markers["eos_token"]});
}

void set_clip_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  using namespace stages;
  constexpr std::string_view kWords = R"('s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+)";
  const MarkerFinder markers(document, settings, kind);
  Json words = split(kWords);
  words.update({{"behavior", "Removed"}, {"invert", true}});
  Json& json = *document.json;
  json["normalizer"] =
      sequence("normalizers", {plain("NFC"), replace("Regex", R"(\s+)", " "), plain("Lowercase")});
  json["pre_tokenizer"] = sequence("pretokenizers", {words, byte_level(true)});
  json["model"].update({{"end_of_word_suffix", "</w>"}, {"unk_token", markers["unk_token"].first}});
  json["post_processor"] = roberta(markers["bos_token"], markers["eos_token"], false, false);
  json["decoder"] =
      sequence("decoders", {replace("String", "</w>", "Ġ"), byte_level(true), strip_spaces(0, 1)});
}

void set_llama_spaces(Document& document, const Settings& settings, bool legacy) {
  if (!is_tokenizer_json(settings)) return;  // A SentencePiece model says how it marks spaces.
  const bool prefixes = settings.config.flag("add_prefix_space", true);
  Json& json = *document.json;
  json["normalizer"] = nullptr;
  json["pre_tokenizer"] = stages::metaspace(!prefixes ? "never" : legacy ? "always" : "first");
  json["decoder"] = stages::piece_decoder(prefixes);
}

void set_llama_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  set_llama_spaces(document, settings, settings.config.flag("legacy", false));
  set_general_stages(document, settings, kind);
}

void set_code_llama_stages(Document& document, const Settings& settings,
                           const TokenizerClass& kind) {
  set_llama_spaces(document, settings, false);
  set_start_and_end(document, settings, {document, settings, kind}, true);
}

void set_unigram_spaces(Json& json, bool prefixes) {
  Json metaspace = stages::metaspace(prefixes ? "always" : "never");
  metaspace["split"] = true;
  json["pre_tokenizer"] =
      stages::sequence("pretokenizers", {stages::plain("WhitespaceSplit"), metaspace});
  json["decoder"] = metaspace;
}

void set_xlm_roberta_stages(Document& document, const Settings& settings,
                            const TokenizerClass& kind) {
  const MarkerFinder markers(document, settings, kind);
  set_unigram_spaces(*document.json, settings.config.flag("add_prefix_space", true));
  (*document.json)["post_processor"] =
      stages::roberta(markers["bos_token"], markers["eos_token"], false, false);
}

void set_t5_stages(Document& document, const Settings& settings, const TokenizerClass& kind) {
  set_unigram_spaces(*document.json, true);
  (*document.json)["post_processor"] =
      stages::wrapping({}, {MarkerFinder(document, settings, kind)["eos_token"]}, 0);
}

using Roles = std::map<std::string, std::string>;

Roles roles_with(Roles roles, const Roles& more) {
  for (const auto& [role, token] : more) roles[role] = token;
  return roles;
}

const std::vector<TokenizerClass>& all_classes() {
  using enum TokenizerClass::Model;
  const auto end_of_text_as = [](std::initializer_list<std::string> roles) {
    Roles tokens;
    for (const std::string& role : roles) tokens[role] = "<|endoftext|>";
    return tokens;
  };
  static const Roles kGpt2 = end_of_text_as({"bos_token", "eos_token", "unk_token"});
  static const Roles kLlama = {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
  static const Roles kRoberta = roles_with(kLlama, {{"cls_token", "<s>"},
                                                    {"sep_token", "</s>"},
                                                    {"pad_token", "<pad>"},
                                                    {"mask_token", "<mask>"}});
  static const std::vector<TokenizerClass> kAll = {
      {.names = {"BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"},
       .model_types = {"bert", "distilbert"},
       .model = kWordPiece,
       .tokens = {{"unk_token", "[UNK]"},
                  {"cls_token", "[CLS]"},
                  {"sep_token", "[SEP]"},
                  {"pad_token", "[PAD]"},
                  {"mask_token", "[MASK]"}},
       .set_stages = set_bert_stages},
      {.names = {"MPNetTokenizer"},
       .model_types = {"mpnet"},
       .model = kWordPiece,
       .tokens = roles_with(kRoberta, {{"unk_token", "[UNK]"}}),
       .set_stages = set_mpnet_stages},
      {.names = {"GPT2Tokenizer"},
       .model_types = {"gpt2"},
       .model = kByteLevel,
       .tokens = kGpt2,
       .set_stages = set_gpt2_stages},
      {.names = {"Qwen2Tokenizer"},
       .model_types = {"qwen2", "qwen3", "qwen3_moe"},
       .model = kByteLevel,
       .tokens = end_of_text_as({"eos_token", "unk_token", "pad_token"}),
       .set_stages = set_qwen2_stages},
      // Kimi's, whose code comes with the model.
      {.names = {"TikTokenTokenizer"}, .model = kByteLevel, .set_stages = set_kimi_stages},
      {.names = {"RobertaTokenizer", "BartTokenizer"},
       .model_types = {"roberta", "bart"},
       .model = kByteLevel,
       .tokens = kRoberta,
       .set_stages = set_roberta_stages},
      {.names = {"WhisperTokenizer"},
       .model_types = {"whisper"},
       .model = kByteLevel,
       .tokens = kGpt2,
       .set_stages = set_whisper_stages},
      {.names = {"CLIPTokenizer"},
       .model_types = {"clip"},
       .model = kByteLevel,
       .tokens =
           roles_with(kGpt2, {{"bos_token", "<|startoftext|>"}, {"pad_token", "<|endoftext|>"}}),
       .set_stages = set_clip_stages},
      {.names = {"LlamaTokenizer"},
       .model = kByteFallback,
       .tokens = kLlama,
       .set_stages = set_llama_stages},
      {.names = {"CodeLlamaTokenizer"},
       .model = kByteFallback,
       .tokens = roles_with(kLlama, {{"prefix_token", "▁<PRE>"},
                                     {"middle_token", "▁<MID>"},
                                     {"suffix_token", "▁<SUF>"},
                                     {"eot_token", "▁<EOT>"}}),
       .set_stages = set_code_llama_stages},
      {.names = {"GemmaTokenizer"},
       .model_types = {"gemma", "gemma2", "gemma3", "gemma3_text"},
       .model = kByteFallback,
       .tokens = {{"bos_token", "<bos>"},
                  {"eos_token", "<eos>"},
                  {"unk_token", "<unk>"},
                  {"pad_token", "<pad>"},
                  {"mask_token", "<mask>"}},
       .set_stages = set_general_stages},
      {.names = {"XLMRobertaTokenizer"},
       .model_types = {"xlm-roberta"},
       .model = kUnigram,
       .tokens = kRoberta,
       .set_stages = set_xlm_roberta_stages},
      {.names = {"CamembertTokenizer"},
       .model_types = {"camembert"},
       .model = kUnigram,
       .tokens = kRoberta,
       .extra_tokens = {"<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"},
       .set_stages = set_xlm_roberta_stages},
      {.names = {"T5Tokenizer"},
       .model_types = {"t5"},
       .model = kUnigram,
       .tokens = {{"eos_token", "</s>"}, {"unk_token", "<unk>"}, {"pad_token", "<pad>"}},
       .set_stages = set_t5_stages},
  };
  return kAll;
}

bool is_among(const auto& names, std::string_view name) {
  return std::ranges::find(names, name) != std::ranges::end(names);
}

}  // namespace

bool TokenizerClass::fits(const Document& document) const {
  const Field root(*document.json);
  const std::string type = model_type(root["model"]);
  const auto is_byte_level = [](const Field& stage) {
    return stage["type"].string() == "ByteLevel";
  };
  switch (model) {
    case Model::kWordPiece: return type == "WordPiece";
    case Model::kUnigram: return type == "Unigram";
    case Model::kByteLevel:
      return type == "BPE" &&
             std::ranges::any_of(flatten(root["pre_tokenizer"], "pretokenizers"), is_byte_level);
    case Model::kByteFallback:
      return type == "BPE" && root["model"]["byte_fallback"].boolean_or(false);
    default: return true;
  }
}

std::string choose_class_name(std::string_view declared, std::string_view model_type) {
  // transformers distrusts the class that the files of these families declare.
  constexpr std::array kGeneralTypes = {"mistral", "mistral3", "ministral", "ministral3",
                                        "mixtral", "phi3",     "modernbert"};
  constexpr std::array kGeneralNames = {"PreTrainedTokenizer", "TokenizersBackend", "PythonBackend",
                                        "MistralCommonBackend"};
  if (is_among(kGeneralTypes, model_type)) return {};
  if (declared.empty() || model_type == "qwen2") {
    for (const TokenizerClass& kind : all_classes()) {
      if (is_among(kind.model_types, model_type)) return std::string(kind.names.front());
    }
  }
  if (declared.ends_with("Fast")) declared.remove_suffix(4);
  return std::string(is_among(kGeneralNames, declared) ? "" : declared);
}

const TokenizerClass* find_class(std::string_view name) {
  for (const TokenizerClass& kind : all_classes()) {
    if (is_among(kind.names, name)) return &kind;
  }
  return nullptr;
}

const TokenizerClass& usual_class(VocabularyFormat format) {
  static const TokenizerClass kGeneral{.set_stages = set_general_stages};
  static const TokenizerClass kOfPieces{.tokens = find_class("LlamaTokenizer")->tokens,
                                        .set_stages = set_general_stages};
  switch (format) {
    case VocabularyFormat::kWordList: return *find_class("BertTokenizer");
    case VocabularyFormat::kVocabularyAndMerges: return *find_class("GPT2Tokenizer");
    case VocabularyFormat::kSentencePiece:
    case VocabularyFormat::kTekken: return kOfPieces;
    default: return kGeneral;
  }
}

const TokenizerClass& class_of(const Settings& settings) {
  if (const TokenizerClass* named = find_class(settings.class_name)) return *named;
  return usual_class(settings.file ? settings.file->format : VocabularyFormat::kTokenizerJson);
}

}  // namespace wick::tokenization
