#include "text/tokenizer/load.h"

#include "core/fail.h"
#include "core/files.h"
#include "formats/json.h"
#include "text/gguf/import.h"
#include "text/tokenizer/read_pipeline.h"

namespace wick {
namespace {

namespace fs = std::filesystem;
using tokenization::Document;

constexpr std::string_view kFileName = "tokenizer.json";

Tokenizer build(Document document, std::string_view name) {
  try {
    return make_tokenizer(read_pipeline(std::move(document)));
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
}

Document read_document(const fs::path& path) {
  return tokenization::parse_document(read_file(path, kMaxJsonFileBytes), to_string(path));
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
  if (std::optional<Tokenizer> tokenizer = load_tokenizer(source)) return *std::move(tokenizer);
  fail_without_tokenizer(source);
}

}  // namespace

std::optional<Tokenizer> load_tokenizer(ModelSource& source) {
  if (const gguf::Metadata* embedded = source.gguf_metadata()) return import_tokenizer(*embedded);
  if (const std::optional<fs::path> named = source.named_file(); named && looks_like_json(*named)) {
    Document document = read_document(*named);
    if (document.has_model()) return build(std::move(document), to_string(*named));
  }
  const std::optional<fs::path> path = source.find(kFileName);
  if (!path) return std::nullopt;
  return build(read_document(*path), to_string(*path));
}

void fail_without_tokenizer(ModelSource& source) {
  if (source.gguf_metadata() != nullptr) {
    source.fail_missing("tokenizer", "convert it again, from a model with a tokenizer.json");
  }
  source.fail_missing(
      kFileName,
      "if it has a tokenizer.model, vocab.json or vocab.txt, convert that with Python's "
      "transformers: AutoTokenizer.from_pretrained(MODEL).save_pretrained(FOLDER)");
}

Tokenizer parse_tokenizer(std::string_view json, std::string_view name) {
  return build(tokenization::parse_document(json, name), name);
}

Tokenizer::Tokenizer(std::string_view model, const HubOptions& hub)
    : Tokenizer(require_tokenizer(*ModelSource::open(model, hub))) {}

}  // namespace wick
