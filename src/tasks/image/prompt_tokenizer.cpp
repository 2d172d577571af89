#include "tasks/image/prompt_tokenizer.h"

#include <algorithm>

#include "core/fail.h"
#include "text/tokenizer/settings.h"

namespace wick {
namespace {

constexpr std::string_view kClipStart = "<|startoftext|>";
constexpr std::string_view kClipEnd = "<|endoftext|>";

tokenization::Settings read_clip_settings(ModelSource& source, const std::string& folder) {
  tokenization::Settings settings(source, folder + "/");
  if (!settings.file)
    source.fail_missing(folder + "/vocab.json and merges.txt", "download the model again");
  settings.class_name = "CLIPTokenizer";
  return settings;
}

}  // namespace

PromptTokenizer::PromptTokenizer(ModelSource& source, const std::string& folder)
    : PromptTokenizer(source, folder, read_clip_settings(source, folder)) {}

PromptTokenizer::PromptTokenizer(ModelSource& source, const std::string& folder,
                                 const tokenization::Settings& settings)
    : tokenizer_(load_tokenizer(settings).value()) {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = tokenizer_.token_to_id(token)) return *id;
    fail("{}: {} has no token {}, so it is not CLIP's", quote(source.name()), folder, quote(token));
  };
  start_ = id_of(kClipStart);
  end_ = id_of(kClipEnd);
  const auto named = settings.named_tokens(class_of(settings));
  pad_ = named.contains("pad_token") ? id_of(named.at("pad_token").content) : end_;
}

PromptTokenizer::Prompt PromptTokenizer::encode(std::string_view text, std::int64_t length) const {
  Prompt prompt{.ids = tokenizer_.encode(text, {.add_special_tokens = false})};
  prompt.dropped = std::max<std::int64_t>(std::ssize(prompt.ids) + 2 - length, 0);
  prompt.ids.resize(prompt.ids.size() - prompt.dropped);
  prompt.ids.insert(prompt.ids.begin(), start_);
  prompt.ids.push_back(end_);
  prompt.end = std::ranges::find(prompt.ids, end_) - prompt.ids.begin();
  prompt.ids.resize(length, pad_);
  return prompt;
}

}  // namespace wick
