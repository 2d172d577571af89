#include "server/generation/field.h"

#include "core/fail.h"
#include "server/route.h"

namespace wick::server {
namespace {

/// The fields of OpenAI, vLLM and llama.cpp that change a result in a way that a route may lack.
/// Each has the value with which it asks for nothing.
const OrderedJson& fields_that_matter() {
  static const OrderedJson values = parse_ordered_json(R"({
    "audio": null, "echo": false, "function_call": "none", "functions": [], "modalities": ["text"],
    "response_format": {"type": "text"}, "suffix": "", "tools": [], "top_logprobs": 0,
    "web_search_options": null,

    "add_special_tokens": false, "allowed_token_ids": null, "bad_words": [], "chat_template": null,
    "continue_final_message": false, "guided_choice": null, "guided_grammar": null,
    "guided_json": null, "guided_regex": null, "include_reasoning": true,
    "include_stop_str_in_output": false, "length_penalty": 1, "logits_processors": [],
    "prompt_embeds": null, "prompt_logprobs": null, "return_token_ids": false,
    "structural_tag": null, "structured_outputs": null, "truncate_prompt_tokens": null,
    "use_beam_search": false,

    "dry_multiplier": 0, "dynatemp_range": 0, "grammar": "", "json_schema": null, "lora": [],
    "mirostat": 0, "n_probs": 0, "top_n_sigma": -1, "typical_p": 1, "xtc_probability": 0})",
                                                       "known fields");
  return values;
}

}  // namespace

std::vector<Field> Field::items(std::size_t most) const {
  if (json().is_array() && json().size() > most) {
    refuse(fmt::format("has {} items, but the limit is {}", json().size(), most));
  }
  return *this ? JsonField::items() : std::vector<Field>();
}

void Field::expect_type(std::string_view supported) const {
  if (string() == supported) return;
  refuse(fmt::format("is {}, but only \"{}\" is supported", found(), supported),
         "unsupported_value");
}

void Field::refuse(std::string_view reason, std::string code) const {
  throw ApiError(400, fmt::format("{} {}", path(), reason), path(), std::move(code));
}

void Field::expected(std::string_view what) const {
  if (!*this) refuse(fmt::format("is missing; it must be {}", what), "missing_required_parameter");
  refuse(fmt::format("must be {}, but is {}", what, found()));
}

Body::Body(std::string_view text) {
  try {
    json_ = parse_ordered_json(text, "the request's body");
  } catch (const Error& error) {
    throw ApiError(400, error.what(), {}, "invalid_json");
  }
  if (!json_.is_object()) {
    throw ApiError(400, "the request's body must be a JSON object, but is " + Field(json_).found());
  }
}

Field Body::take(std::string_view key) {
  taken_.insert(key);
  return Field(json_)[key];
}

Field Body::take(std::string_view key, std::string_view alias) {
  const Field field = take(key), other = take(alias);
  return field ? field : other;
}

void Body::refuse_unsupported() const {
  for (const auto& [key, neutral] : fields_that_matter().get_ref<const OrderedJson::object_t&>()) {
    const Field field = Field(json_)[key];
    if (!field || field.json() == neutral || taken_.contains(key)) continue;
    field.refuse(fmt::format("is not supported; leave it out{}",
                             neutral.is_null() ? "" : ", or set it to " + neutral.dump()),
                 "unsupported_parameter");
  }
}

}  // namespace wick::server
