#include "text/tokenizer/load.h"

#include "core/fail.h"
#include "core/files.h"
#include "text/gguf/import.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/read_pipeline.h"

namespace wick {
namespace {

namespace fs = std::filesystem;
using tokenization::Document;

Tokenizer build(Document document, std::string_view name, bool splits_special_tokens = false) {
  return tokenization::naming(name, [&] {
    tokenization::Pipeline pipeline = read_pipeline(std::move(document));
    pipeline.splits_special_tokens = splits_special_tokens;
    return make_tokenizer(std::move(pipeline));
  });
}

/// A weight file may start with a brace too, as part of a size whose high bytes are zero.
bool looks_like_json(const fs::path& path) {
  if (path.extension() == ".json") return true;
  const MappedFile file(path);
  const std::string_view content(reinterpret_cast<const char*>(file.bytes().data()),
                                 file.bytes().size());
  return content.starts_with('{') && content.substr(0, 8).find('\0') == std::string_view::npos;
}

Tokenizer require_tokenizer(ModelSource& source) {
  std::optional<Tokenizer> tokenizer = load_tokenizer(source);
  if (!tokenizer) fail_without_tokenizer(source);
  source.keep_gguf_metadata();
  return *std::move(tokenizer);
}

}  // namespace

std::optional<Tokenizer> load_tokenizer(ModelSource& source) {
  if (const gguf::Metadata* embedded = source.gguf_metadata()) return import_tokenizer(*embedded);
  if (const std::optional<fs::path> named = source.named_file(); named && looks_like_json(*named)) {
    Document document = tokenization::read_document(*named);
    if (document.has_model()) return build(std::move(document), to_string(*named));
  }
  return load_tokenizer(tokenization::Settings(source));
}

std::optional<Tokenizer> load_tokenizer(const tokenization::Settings& settings) {
  std::optional<Document> document = read_definition(settings);
  if (!document) return std::nullopt;
  return build(*std::move(document), to_string(settings.file->path),
               settings.config.flag("split_special_tokens", false));
}

void fail_without_tokenizer(ModelSource& source) {
  if (source.gguf_metadata() != nullptr) {
    source.fail_missing("tokenizer", "convert it again, from a model that has one");
  }
  if (const tokenization::Settings settings(source); needs_unknown_class(settings)) {
    source.fail_missing(
        "tokenizer.json",
        fmt::format("its {} needs the class {}, which is not supported; if transformers can, make "
                    "one with AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)",
                    settings.file->path.filename(), quote(settings.class_name)));
  }
  source.fail_missing(
      "tokenizer.json, tokenizer.model, tekken.json, vocab.txt, or vocab.json with merges.txt",
      "copy the tokenizer's files from its base model, or write them with save_pretrained");
}

Tokenizer parse_tokenizer(std::string_view json, std::string_view name) {
  return build(tokenization::parse_document(json, name), name);
}

Tokenizer::Tokenizer(std::string_view model, const HubOptions& hub)
    : Tokenizer(require_tokenizer(*ModelSource::open(model, hub))) {}

}  // namespace wick
