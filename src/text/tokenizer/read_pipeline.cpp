#include "text/tokenizer/read_pipeline.h"

#include <algorithm>
#include <iterator>

#include "core/fail.h"
#include "text/tokenizer/decoders.h"

namespace wick::tokenization {
namespace {

template <typename Stage>
std::vector<Stage> read_stages(const std::vector<Field>& fields,
                               std::vector<Stage> (*read)(const Field&)) {
  std::vector<Stage> stages;
  for (const Field& field : fields) std::ranges::move(read(field), std::back_inserter(stages));
  return stages;
}

/// A string that a stage adds to tokens or looks for in them.
std::string read_affix(const Field& field, std::string_view fallback) {
  std::string affix = field.string_or(fallback);
  if (affix.size() > kMaxAffixBytes) {
    field.refuse(fmt::format("longer than the limit of {} bytes", kMaxAffixBytes));
  }
  return affix;
}

Pattern read_pattern(const Field& stage) {
  const Field pattern = stage["pattern"];
  return pattern["Regex"] ? Pattern::regex(pattern["Regex"].string())
                          : Pattern::literal(pattern["String"].string());
}

Delimiter read_behavior(const Field& field) {
  return field.choice<Delimiter>({{"Removed", Delimiter::kRemoved},
                                  {"Isolated", Delimiter::kIsolated},
                                  {"MergedWithPrevious", Delimiter::kMergedWithPrevious},
                                  {"MergedWithNext", Delimiter::kMergedWithNext},
                                  {"Contiguous", Delimiter::kContiguous}});
}

std::vector<Normalizer> read_normalizer(const Field& stage) {
  using namespace normalizers;
  const std::string& type = stage["type"].string();
  if (type == "NFC") return {unicode(Form::kNfc)};
  if (type == "NFD") return {unicode(Form::kNfd)};
  if (type == "NFKC") return {unicode(Form::kNfkc)};
  if (type == "NFKD") return {unicode(Form::kNfkd)};
  if (type == "Lowercase") return {lowercase()};
  if (type == "StripAccents") return {strip_accents()};
  if (type == "Nmt") return {nmt()};
  if (type == "ByteLevel") return {byte_level()};
  if (type == "Prepend") return {prepend(stage["prepend"].string())};
  if (type == "Replace") return {replace(read_pattern(stage), stage["content"].string())};
  if (type == "Precompiled") return {precompiled(stage["precompiled_charsmap"].bytes())};
  if (type == "Strip") {
    return {strip(stage["strip_left"].boolean_or(true), stage["strip_right"].boolean_or(true))};
  }
  if (type == "BertNormalizer") {
    const bool lower = stage["lowercase"].boolean_or(true);
    return bert({.clean_text = stage["clean_text"].boolean_or(true),
                 .handle_chinese_chars = stage["handle_chinese_chars"].boolean_or(true),
                 .strip_accents = stage["strip_accents"].boolean_or(lower),
                 .lowercase = lower});
  }
  stage["type"].unsupported();
}

std::vector<PreTokenizer> read_pre_tokenizer(const Field& stage) {
  using namespace pre_tokenizers;
  const std::string& type = stage["type"].string();
  if (type == "BertPreTokenizer") return bert();
  if (type == "Metaspace") return metaspace(read_metaspace(stage));
  if (type == "Whitespace") return {whitespace()};
  if (type == "WhitespaceSplit") return {split_at_chars(is_whitespace, Delimiter::kRemoved)};
  if (type == "ByteLevel") {
    return byte_level(stage["add_prefix_space"].boolean_or(true),
                      stage["use_regex"].boolean_or(true));
  }
  if (type == "Split") {
    return {split(read_pattern(stage), read_behavior(stage["behavior"]),
                  stage["invert"].boolean_or(false))};
  }
  if (type == "Punctuation") {
    const Field behavior = stage["behavior"];
    return {
        split_at_chars(is_punctuation, behavior ? read_behavior(behavior) : Delimiter::kIsolated)};
  }
  if (type == "Digits") {
    const bool apart = stage["individual_digits"].boolean_or(false);
    return {split_at_chars(is_numeric, apart ? Delimiter::kIsolated : Delimiter::kContiguous)};
  }
  if (type == "CharDelimiterSplit") {
    const char32_t delimiter = stage["delimiter"].character();
    return {split_at_chars([=](char32_t code) { return code == delimiter; }, Delimiter::kRemoved)};
  }
  if (type == "FixedLength") {
    if (stage["length"].count() == 0) stage["length"].refuse("must be at least 1");
    return {fixed_length(stage["length"].count())};
  }
  stage["type"].unsupported();
}

Decoder read_decoder(const Field& stage) {
  using namespace decoders;
  const std::string& type = stage["type"].string();
  if (type == "ByteLevel") return byte_level();
  if (type == "ByteFallback") return byte_fallback();
  if (type == "Fuse") return fuse();
  if (type == "Metaspace") return metaspace(read_metaspace(stage));
  if (type == "Replace") return replace(read_pattern(stage), stage["content"].string());
  if (type == "BPEDecoder") return end_of_word(read_affix(stage["suffix"], "</w>"));
  if (type == "Strip") {
    return strip(stage["content"].character(), stage["start"].count(), stage["stop"].count());
  }
  if (type == "WordPiece") {
    return word_piece(read_affix(stage["prefix"], "##"), stage["cleanup"].boolean_or(true));
  }
  stage["type"].unsupported();
}

std::vector<Decoder> read_decoders(const Field& field) {
  if (!field) return {decoders::spaces()};
  std::vector<Decoder> result;
  for (const Field& stage : flatten(field, "decoders")) {
    Decoder decoder = read_decoder(stage);
    if (decoder.needs_whole_tokens && std::ranges::any_of(result, &Decoder::fuses)) {
      stage.refuse(fmt::format("this {} is not supported after Fuse or ByteLevel",
                               quote(stage["type"].string())));
    }
    result.push_back(std::move(decoder));
  }
  return result;
}

TokenId read_id(const Field& field) { return static_cast<TokenId>(field.count(kMaxTokens - 1)); }

Layout read_layout(const Field& stage, std::string_view name) {
  const auto type_of = [](const Field& piece) {
    return piece["type_id"] ? static_cast<std::int32_t>(piece["type_id"].count(INT32_MAX)) : 0;
  };
  Layout layout;
  std::size_t markers = 0;
  for (const Field& piece : stage[name].items()) {
    if (const Field text = piece["Sequence"]) {
      const Slot::Kind kind = text["id"].choice<Slot::Kind>(
          {{"A", Slot::Kind::kFirstText}, {"B", Slot::Kind::kSecondText}});
      layout.push_back({.kind = kind, .type_id = type_of(text)});
      continue;
    }
    const Field token = piece["SpecialToken"];
    for (const Field& id : stage["special_tokens"].entry(token["id"].string())["ids"].items()) {
      layout.push_back({.marker = read_id(id), .type_id = type_of(token)});
      if (++markers > kMaxStages) {
        stage.refuse(fmt::format("more special tokens than the limit of {}", kMaxStages));
      }
    }
  }
  return layout;
}

PostProcessor read_template(const Field& stage) {
  const auto holds = [](const Layout& layout, int seconds) {
    return std::ranges::count(layout, Slot::Kind::kFirstText, &Slot::kind) == 1 &&
           std::ranges::count(layout, Slot::Kind::kSecondText, &Slot::kind) == seconds;
  };
  Layout single = read_layout(stage, "single");
  if (!holds(single, 0)) {
    stage["single"].refuse("only a template that holds the text once is supported");
  }
  Layout pair = stage["pair"] ? read_layout(stage, "pair") : Layout{};
  return {.single = std::move(single),
          .pair = holds(pair, 1) ? std::optional(std::move(pair)) : std::nullopt};
}

PostProcessor read_marking_stage(const Field& stage) {
  const auto marker = [&](std::string_view name) {
    const std::vector<Field> pair = stage[name].items();
    if (pair.size() != 2) stage[name].refuse("expected [token, id]");
    return read_id(pair[1]);
  };
  const std::string& type = stage["type"].string();
  if (type == "TemplateProcessing") return read_template(stage);
  if (type != "BertProcessing" && type != "RobertaProcessing") stage["type"].unsupported();
  const TokenId cls = marker("cls"), sep = marker("sep");
  return type == "BertProcessing" ? PostProcessor::bert(cls, sep)
                                  : PostProcessor::roberta(cls, sep);
}

PostProcessor read_post_processor(const Field& field) {
  std::optional<PostProcessor> marking;
  std::vector<OffsetTrim> trims;
  for (const Field& stage : flatten(field, "processors")) {
    const std::string& type = stage["type"].string();
    if ((type == "ByteLevel" || type == "RobertaProcessing") &&
        stage["trim_offsets"].boolean_or(true)) {
      trims.push_back({.spares_prefix_space = stage["add_prefix_space"].boolean_or(true)});
    }
    if (type == "ByteLevel") continue;
    if (marking) stage.refuse("a second stage that adds special tokens is not supported");
    marking = read_marking_stage(stage);
  }
  PostProcessor processor = marking.value_or(PostProcessor{});
  processor.trims = std::move(trims);
  return processor;
}

BpeOptions read_bpe_options(const Field& model) {
  if (const Field dropout = model["dropout"]; dropout && dropout.json() != 0) {
    dropout.refuse("random merges are for training and are not supported; set it to null");
  }
  if (!model["merges"].json().is_array()) model["merges"].refuse("expected a list");
  const Field unknown = model["unk_token"];
  return {.unknown_token = unknown ? std::optional(unknown.string()) : std::nullopt,
          .continuing_subword_prefix = read_affix(model["continuing_subword_prefix"], ""),
          .end_of_word_suffix = read_affix(model["end_of_word_suffix"], ""),
          .fuse_unknown = model["fuse_unk"].boolean_or(false),
          .byte_fallback = model["byte_fallback"].boolean_or(false),
          .ignore_merges = model["ignore_merges"].boolean_or(false)};
}

std::unique_ptr<Model> read_model(const Field& model, Document& document) {
  const std::string type = model_type(model);
  Vocabulary& vocabulary = document.vocabulary;
  if (document.merges_by_score) {
    return make_scored_bpe(std::move(vocabulary), document.scores, read_bpe_options(model));
  }
  if (type == "BPE") {
    return make_bpe(std::move(vocabulary), document.merges, read_bpe_options(model));
  }
  if (type == "Unigram") {
    return make_unigram(std::move(vocabulary), std::move(document.scores),
                        {.unknown_id = model["unk_id"] ? read_id(model["unk_id"]) : kNone,
                         .byte_fallback = model["byte_fallback"].boolean_or(false)});
  }
  if (type == "WordPiece") {
    return make_word_piece(
        std::move(vocabulary),
        {.unknown_token = model["unk_token"].string(),
         .continuing_subword_prefix = read_affix(model["continuing_subword_prefix"], "##"),
         .max_word_chars = model["max_input_chars_per_word"].count()});
  }
  if (type == "WordLevel")
    return make_word_level(std::move(vocabulary), model["unk_token"].string());
  model["type"].unsupported();
}

}  // namespace

std::vector<Field> flatten(const Field& field, std::string_view list) {
  if (!field) return {};
  if (field["type"].string() != "Sequence") return {field};
  std::vector<Field> stages;
  for (const Field& item : field[list].items()) {
    std::ranges::move(flatten(item, list), std::back_inserter(stages));
    if (stages.size() > kMaxStages) {
      field.refuse(fmt::format("more stages than the limit of {}", kMaxStages));
    }
  }
  return stages;
}

std::string model_type(const Field& model) {
  if (model["type"]) return model["type"].string();
  if (model["merges"]) return "BPE";
  if (model["vocab"].json().is_array()) return "Unigram";
  return model["max_input_chars_per_word"] ? "WordPiece" : "WordLevel";
}

MetaspaceOptions read_metaspace(const Field& stage) {
  MetaspaceOptions options{.replacement = stage["replacement"].character(),
                           .split = stage["split"].boolean_or(true)};
  if (const Field scheme = stage["prepend_scheme"]) {
    options.prepend_scheme = scheme.choice<PrependScheme>({{"always", PrependScheme::kAlways},
                                                           {"first", PrependScheme::kFirst},
                                                           {"never", PrependScheme::kNever}});
  }
  if (!stage["add_prefix_space"].boolean_or(true)) {  // The old spelling.
    if (stage["prepend_scheme"] && options.prepend_scheme != PrependScheme::kNever) {
      stage.refuse("add_prefix_space contradicts prepend_scheme");
    }
    options.prepend_scheme = PrependScheme::kNever;
  }
  return options;
}

Pipeline read_pipeline(Document document) {
  document.require_model();
  const Field root(*document.json);
  if (root["version"].string_or("1.0") != "1.0") root["version"].unsupported();
  return {
      .added_tokens = std::move(document.added_tokens),
      .normalizers = read_stages(flatten(root["normalizer"], "normalizers"), read_normalizer),
      .pre_tokenizers =
          read_stages(flatten(root["pre_tokenizer"], "pretokenizers"), read_pre_tokenizer),
      .model = read_model(root["model"], document),
      .post_processor = read_post_processor(root["post_processor"]),
      .decoders = read_decoders(root["decoder"]),
  };
}

}  // namespace wick::tokenization
