#include "text/gguf/export.h"

#include <algorithm>

#include "core/fail.h"
#include "text/gguf/export_vocabulary.h"
#include "text/gguf/import_pipeline.h"
#include "text/gguf/probes.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/read_pipeline.h"

namespace wick {
namespace {

using namespace tokenization;
using gguf::Metadata;

void set_id(Metadata& metadata, std::string_view key, TokenId id) {
  metadata.set(key, static_cast<std::uint32_t>(id));
}

void add_roles(Metadata& metadata, const NamedTokens& tokens, const Tokenizer& tokenizer,
               std::int64_t rows) {
  for (const Role& role : kRoles) {
    const auto token = tokens.find(std::string(role.name));
    const auto id = token != tokens.end() ? tokenizer.token_to_id(token->second) : std::nullopt;
    if (id && *id < rows) set_id(metadata, role.key, *id);
  }
}

/// GGUF can put only one token on either side of a text: the one that has `role`.
void add_marker(Metadata& metadata, std::span<const TokenId> ids, const Role& role,
                std::string_view switch_key) {
  metadata.set(switch_key, !ids.empty());
  if (ids.empty()) return;
  if (ids.size() > 1 || metadata.integer(role.key).value_or(ids[0]) != ids[0]) {
    fail("post_processor: it adds other tokens than the {}, which GGUF cannot express", role.name);
  }
  set_id(metadata, role.key, ids[0]);
}

void add_markers(Metadata& metadata, const Markers& markers) {
  const bool is_word_piece = metadata.text(keys::kModel) == kinds::kWordPiece;
  if (is_word_piece && (markers.before.empty() || markers.after.empty())) {
    fail("post_processor: GGUF cannot express WordPiece without a cls_token and a sep_token");
  }
  add_marker(metadata, markers.before, kBos, keys::kAddBos);
  add_marker(metadata, markers.after, is_word_piece ? kSep : kEos,
             is_word_piece ? keys::kAddSep : keys::kAddEos);
}

void add_end_tokens(Metadata& metadata, const TextDefinition& definition, std::int64_t rows) {
  for (const TokenId id : definition.end_tokens) {
    if (id < 0 || id >= rows) continue;
    const auto slot = std::ranges::find_if(
        kEndKeys, [&](std::string_view key) { return metadata.integer(key).value_or(id) == id; });
    if (slot != kEndKeys.end()) {
      set_id(metadata, *slot, id);
    } else {
      warn("{}: GGUF holds {} end tokens, so the id {} is not among them", definition.origin,
           kEndKeys.size(), id);
    }
  }
}

void add_templates(Metadata& metadata, const NamedTemplates& templates) {
  std::vector<std::string> names;
  for (const auto& [name, source] : templates) {
    if (name == "default") {
      metadata.set(keys::kTemplate, source.text);
    } else {
      metadata.set(fmt::format("{}.{}", keys::kTemplate, name), source.text);
      names.push_back(name);
    }
  }
  if (!names.empty()) metadata.set(keys::kTemplateNames, names);
}

void add_tokenizer(Metadata& metadata, const TextDefinition& definition, std::int64_t rows) {
  const Document& document = definition.tokenizer;
  Pipeline pipeline = read_pipeline(document);
  const Markers markers = pipeline.post_processor.markers();
  const Tokenizer original = make_tokenizer(std::move(pipeline));

  export_vocabulary(metadata, {document, original}, rows);
  add_roles(metadata, definition.chat.tokens, original, rows);
  add_markers(metadata, markers);
  add_end_tokens(metadata, definition, rows);

  // GGUF has no keys for details such as a token that strips white space. Most do not matter to
  // most tokenizers, so the result is tried out instead of being refused for them.
  const Tokenizer exported = make_tokenizer(import_pipeline(metadata));
  if (const std::optional<std::string> text =
          find_difference(original, exported, document.added_tokens, rows)) {
    metadata.set(keys::kOriginal, format_document(document));
    warn(
        "{}: GGUF's keys cannot express how it treats text such as {}, so it is embedded whole; "
        "wick follows it exactly, but llama.cpp does not",
        definition.origin, quote(*text));
  }
}

}  // namespace

void add_text_metadata(Metadata& metadata, TextDefinition definition, std::int64_t rows) {
  naming(definition.origin, [&] {
    if (Document& document = definition.tokenizer; document.merges_by_score) {
      document.merges = MergeList::by_score(document.vocabulary, document.scores);
    }
    add_tokenizer(metadata, definition, rows);
  });
  add_templates(metadata, definition.chat.templates);
}

void add_text_metadata(Metadata& metadata, ModelSource& source, std::int64_t rows,
                       std::span<const TokenId> end_tokens) {
  const Settings settings(source);
  std::optional<Document> document = read_definition(settings);
  if (!document) {
    warn("{}: has no tokenizer that wick reads, so the GGUF file will take only token ids",
         quote(source.name()));
    metadata.set(keys::kModel, kinds::kAbsent);
    return add_end_tokens(metadata, {.origin = source.name(), .end_tokens = end_tokens}, rows);
  }
  const std::string origin = to_string(settings.file->path);
  add_text_metadata(metadata,
                    {*std::move(document), origin, read_chat_settings(source), end_tokens}, rows);
}

}  // namespace wick
