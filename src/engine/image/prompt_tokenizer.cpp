#include "engine/image/prompt_tokenizer.h"

#include <algorithm>
#include <sstream>

#include "core/fail.h"
#include "core/files.h"
#include "formats/json.h"
#include "models/config_reader.h"
#include "text/tokenizer/load.h"

namespace wick {
namespace {

constexpr std::string_view kClipStart = "<|startoftext|>";
constexpr std::string_view kClipEnd = "<|endoftext|>";

/// All of a tokenizer.json but its vocabulary, its merges and its added tokens.
constexpr std::string_view kClipPipeline = R"json({
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "NFC"}, {"type": "Replace", "pattern": {"Regex": "\\s+"}, "content": " "},
    {"type": "Lowercase"}]},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "behavior": "Removed", "invert": true,
     "pattern": {"Regex": "'s|'t|'re|'ve|'m|'ll|'d|\\p{L}+|\\p{N}|[^\\s\\p{L}\\p{N}]+"}},
    {"type": "ByteLevel", "add_prefix_space": false}]},
  "model": {"type": "BPE", "end_of_word_suffix": "</w>", "unk_token": "<|endoftext|>"}})json";

std::string read_pad_token(ModelSource& source, const std::string& folder) {
  // Stable Diffusion 2 has the right one only in the first file.
  for (const char* name : {"/special_tokens_map.json", "/tokenizer_config.json"}) {
    const auto file = source.find(folder + name);
    if (!file) continue;
    const ConfigReader json = ConfigReader::open(*file);
    if (json.is_object("pad_token")) return json.object("pad_token").text("content", kClipEnd);
    if (json.has("pad_token")) return json.text("pad_token", kClipEnd);
  }
  return std::string(kClipEnd);
}

Tokenizer load_clip_tokenizer(ModelSource& source, const std::string& folder,
                              std::string_view pad) {
  const auto vocabulary = source.find(folder + "/vocab.json");
  if (!vocabulary) {
    const auto whole = source.find(folder + "/tokenizer.json");
    if (!whole) source.fail_missing(folder + "/vocab.json", "download the model again");
    return parse_tokenizer(read_file(*whole, kMaxJsonFileBytes), to_string(*whole));
  }
  Json document = parse_json(kClipPipeline, "CLIP's pipeline");
  const Json ids = document["model"]["vocab"] = read_json(*vocabulary);
  Json& merges = document["model"]["merges"] = Json::array();
  std::istringstream lines(read_file(source.require(folder + "/merges.txt"), kMaxJsonFileBytes));
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && !line.starts_with("#version")) merges.push_back(line);
  }
  for (const std::string_view token : {kClipStart, kClipEnd, pad == kClipEnd ? "" : pad}) {
    if (!ids.is_object() || !ids.contains(token)) continue;
    document["added_tokens"].push_back(
        {{"id", ids.at(token)}, {"content", token}, {"special", true}});
  }
  return parse_tokenizer(document.dump(-1, ' ', false, Json::error_handler_t::replace),
                         to_string(vocabulary->parent_path()));
}

}  // namespace

PromptTokenizer::PromptTokenizer(ModelSource& source, const std::string& folder)
    : pad_token_(read_pad_token(source, folder)),
      tokenizer_(load_clip_tokenizer(source, folder, pad_token_)) {
  const auto id_of = [&](std::string_view token) {
    if (const auto id = tokenizer_.token_to_id(token)) return *id;
    fail("{}: {} has no token {}, so it is not CLIP's", quote(source.name()), folder, quote(token));
  };
  start_ = id_of(kClipStart);
  end_ = id_of(kClipEnd);
  pad_ = id_of(pad_token_);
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
