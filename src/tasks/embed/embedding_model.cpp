#include "tasks/embed/embedding_model.h"

#include <algorithm>

#include "core/fail.h"
#include "tasks/checkpoint.h"
#include "tasks/embed/batch_runner.h"
#include "text/tokenizer/load.h"
#include "text/tokenizer/unicode.h"

namespace wick {
namespace {

/// Bytes that are not UTF-8 are left for the tokenizer to refuse.
std::string lower_cased(std::string_view text) {
  if (!tokenization::is_utf8(text)) return std::string(text);
  std::string lower;
  const auto append = [&](char32_t code) { tokenization::append_utf8(lower, code); };
  tokenization::for_each_char(
      text, [&](tokenization::Char c) { tokenization::write_lower_case(c.code, append); });
  return lower;
}

Tokenizer require_tokenizer(ModelSource& source) {
  std::optional<Tokenizer> tokenizer = load_tokenizer(source);
  if (!tokenizer) fail_without_tokenizer(source);
  return std::move(*tokenizer);
}

/// As sentence-transformers counts them: with a marker before the prompt, but not one after it.
std::int64_t count_prompt_tokens(const Tokenizer& tokenizer, std::string_view prompt,
                                 bool add_special_tokens) {
  const std::vector<TokenId> plain = tokenizer.encode(prompt, {.add_special_tokens = false});
  const std::vector<TokenId> marked = tokenizer.encode(prompt, {add_special_tokens});
  const bool ends_in_marker = !marked.empty() && (plain.empty() || marked.back() != plain.back());
  return std::ssize(marked) - (ends_in_marker ? 1 : 0);
}

std::int64_t default_dimensions(const EmbeddingRecipe& recipe, std::int64_t all) {
  const bool embeds = recipe.kind == EmbeddingModel::Kind::embedder;
  return embeds ? std::min(recipe.settings.dimensions.value_or(all), all) : all;
}

std::int64_t default_length(const EmbeddingRecipe& recipe) {
  const std::int64_t most = recipe.settings.max_length.value();
  return std::min(recipe.settings.tokenizer_length.value_or(most), most);
}

void check_tokens(const ModelInput& tokens, const EmbeddingNetwork& network) {
  for (const TokenId id : tokens.ids) {
    if (id >= 0 && id < network.vocabulary) continue;
    fail("embed: token {} is not among the model's {}; use the tokenizer that came with the model",
         id, network.vocabulary);
  }
  // Models with one segment, such as RoBERTa, go by no type ids.
  if (network.segments <= 1) return;
  const auto is_known = [&](std::int32_t id) { return id >= 0 && id < network.segments; };
  if (tokens.type_ids.size() != tokens.ids.size() ||
      !std::ranges::all_of(tokens.type_ids, is_known)) {
    fail(
        "embed: each token needs one of the model's {} type ids; use the tokenizer that came with "
        "the model",
        network.segments);
  }
}

}  // namespace

struct EmbeddingModel::Impl {
  Impl(ModelSource& source, const Options& options)
      : recipe(EmbeddingRecipe::read(source, options)),
        tokenizer(require_tokenizer(source)),
        max_batch_tokens(std::max(options.max_batch_tokens,
                                  options.fits_any_input ? default_length(recipe) : 0)),
        runner(EmbeddingNetwork::load(recipe, source, {options.device, options.dtype}),
               BatchRunner::Options::of(options.device, max_batch_tokens)),
        info{.kind = recipe.kind,
             .pooling = runner.network().pooling,
             .tei_pooling = recipe.tei_pooling.value_or(runner.network().pooling),
             .dtype = runner.network().dtype,
             .dimensions = runner.network().dimensions,
             .token_dimensions = runner.network().width,
             .max_input_length = runner.network().max_length,
             .default_length = default_length(recipe),
             .truncates_left = recipe.settings.truncates_left,
             .labels = recipe.labels,
             .prompts = recipe.settings.prompts,
             .default_prompt_name = recipe.settings.default_prompt_name,
             .default_dimensions = default_dimensions(recipe, runner.network().dimensions),
             .normalizes = recipe.modules.normalizes,
             .label_activation = recipe.label_activation,
             .rank_activation = recipe.rank_activation,
             .unsupported = recipe.settings.unsupported} {}

  EmbeddingRecipe recipe;
  Tokenizer tokenizer;
  std::int64_t max_batch_tokens;
  BatchRunner runner;
  Info info;
};

bool EmbeddingModel::describes(ModelSource& source) {
  if (source.gguf_metadata()) return false;
  const Config json = open_config(source);
  return EncoderConfig::describes(json) || has_architecture(json, "Classification") ||
         has_sentence_modules(source);
}

EmbeddingModel::EmbeddingModel(ModelSource& source, const Options& options) {
  if (options.max_batch_tokens < 1 || options.max_batch_tokens > kMaxBatchTokens) {
    fail("max_batch_tokens: expected 1 to {}, but got {}", kMaxBatchTokens,
         options.max_batch_tokens);
  }
  impl_ = std::make_unique<Impl>(source, options);
}

EmbeddingModel::~EmbeddingModel() = default;

const EmbeddingModel::Info& EmbeddingModel::info() const { return impl_->info; }
const Tokenizer& EmbeddingModel::tokenizer() const { return impl_->tokenizer; }
std::int64_t EmbeddingModel::working_bytes() const { return impl_->runner.working_bytes(); }

EmbeddingModel::Input EmbeddingModel::prepare(const Text& text,
                                              const ModelInputOptions& options) const {
  const auto cased = [&](std::string_view part) {
    return impl_->recipe.settings.lower_case ? lower_cased(part) : std::string(part);
  };
  const std::string prompt = cased(text.prompt);
  const std::string second = cased(text.second.value_or(""));
  Input input{encode_input(impl_->tokenizer, prompt + cased(text.first),
                           text.second ? std::optional<std::string_view>(second) : std::nullopt,
                           options)};
  check_tokens(input.tokens, impl_->runner.network());
  if (!impl_->recipe.modules.pools_prompt && !prompt.empty() && !input.tokens.ids.empty()) {
    input.unpooled = std::min<std::int64_t>(
        count_prompt_tokens(impl_->tokenizer, prompt, options.add_special_tokens),
        std::ssize(input.tokens.ids) - 1);
  }
  return input;
}

std::vector<std::vector<float>> EmbeddingModel::run(std::span<const Input> inputs) {
  for (const Input& input : inputs) {
    const std::int64_t length = std::ssize(input.tokens.ids);
    if (input.unpooled < 0 || input.unpooled >= length || length > impl_->info.max_input_length) {
      fail(
          "embed: expected 1 to {} tokens with some to pool, but got {}, of which {} are not "
          "pooled",
          impl_->info.max_input_length, length, input.unpooled);
    }
    check_tokens(input.tokens, impl_->runner.network());
  }
  if (const std::int64_t tokens = BatchShape::of(inputs).tokens; tokens > impl_->max_batch_tokens) {
    fail("embed: a batch holds at most {} tokens, but got {}", impl_->max_batch_tokens, tokens);
  }
  return impl_->runner.run(inputs);
}

}  // namespace wick
