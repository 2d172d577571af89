#include "server/openai/field.h"

#include <cmath>

#include "core/fail.h"
#include "server/route.h"

namespace wick::server::openai {
namespace {

/// The fields of OpenAI, vLLM and llama.cpp that change a result in a way that a route may lack.
/// Each has the value with which it asks for nothing.
const OrderedJson& fields_that_matter() {
  static const OrderedJson values = parse_ordered_json(R"({
    "audio": null, "echo": false, "function_call": "none", "functions": [], "modalities": ["text"],
    "response_format": {"type": "text"}, "suffix": "", "tools": [], "top_logprobs": 0,
    "verbosity": "medium", "web_search_options": null,

    "add_special_tokens": false, "allowed_token_ids": null, "bad_words": [], "chat_template": null,
    "continue_final_message": false, "guided_choice": null, "guided_grammar": null,
    "guided_json": null, "guided_regex": null, "include_reasoning": true,
    "include_stop_str_in_output": false, "length_penalty": 1, "logits_processors": [],
    "min_tokens": 0, "prompt_embeds": null, "prompt_logprobs": null, "return_token_ids": false,
    "structural_tag": null, "structured_outputs": null, "truncate_prompt_tokens": null,
    "use_beam_search": false,

    "dry_multiplier": 0, "dynatemp_range": 0, "grammar": "", "json_schema": null, "lora": [],
    "mirostat": 0, "n_probs": 0, "top_n_sigma": -1, "typical_p": 1, "xtc_probability": 0})",
                                                       "known fields");
  return values;
}

/// Some languages write every number with a fraction.
std::optional<std::int64_t> as_integer(const OrderedJson& json) {
  if (json.is_number_float()) {
    const auto number = json.get<double>();
    if (number != std::trunc(number) || std::abs(number) > 0x1p53) return std::nullopt;
  } else if (!json.is_number() ||
             (json.is_number_unsigned() && json.get<std::uint64_t>() > INT64_MAX)) {
    return std::nullopt;
  }
  return json.get<std::int64_t>();
}

std::string describe(const OrderedJson& json) {
  if (json.is_string()) return quote(json.get_ref<const std::string&>());
  return json.is_structured() ? fmt::format("an {}", json.type_name()) : json.dump();
}

}  // namespace

const OrderedJson& Field::json() const {
  static const OrderedJson null;
  return value_ != nullptr ? *value_ : null;
}

Field Field::operator[](std::string_view key) const {
  const OrderedJson* member = nullptr;
  if (*this) {
    const auto found = object().find(key);
    if (found != value_->end()) member = &*found;
  }
  return {member, path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key)};
}

Field Field::item(std::size_t index) const {
  return {&json()[index], fmt::format("{}[{}]", path_, index)};
}

std::vector<Field> Field::items(std::size_t most) const {
  if (*this && !json().is_array()) expected("an array");
  const std::size_t size = json().size();
  if (size > most) refuse(fmt::format("has {} items, but the limit is {}", size, most));
  std::vector<Field> fields;
  fields.reserve(size);
  for (std::size_t i = 0; i < size; ++i) fields.push_back(item(i));
  return fields;
}

const OrderedJson& Field::object() const {
  if (!json().is_object()) expected("an object");
  return json();
}

const std::string& Field::string() const {
  if (!json().is_string()) expected("a string");
  return json().get_ref<const std::string&>();
}

bool Field::boolean_or(bool fallback) const {
  if (!*this) return fallback;
  if (!json().is_boolean()) expected("true or false");
  return json().get<bool>();
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  const std::optional<std::int64_t> value = as_integer(json());
  if (!value || *value < least || *value > most) {
    expected(fmt::format("an integer from {} to {}", least, most));
  }
  return *value;
}

std::int64_t Field::integer_or(std::int64_t fallback, std::int64_t least, std::int64_t most) const {
  return *this ? integer(least, most) : fallback;
}

float Field::number_or(float fallback, double least, double most) const {
  if (!*this) return fallback;
  if (!json().is_number() || json().get<double>() < least || json().get<double>() > most) {
    expected(fmt::format("a number from {:g} to {:g}", least, most));
  }
  return json().get<float>();
}

std::vector<TokenId> Field::token_ids(std::int64_t vocabulary) const {
  if (*this && !json().is_array()) expected("an array of token ids");
  std::vector<TokenId> ids;
  for (const OrderedJson& value : json()) {
    const std::optional<std::int64_t> id = as_integer(value);
    if (!id || *id < 0 || *id >= vocabulary) {
      item(ids.size()).expected(fmt::format("a token id from 0 to {}", vocabulary - 1));
    }
    ids.push_back(static_cast<TokenId>(*id));
  }
  return ids;
}

void Field::refuse(std::string_view reason, std::string code) const {
  throw ApiError(400, fmt::format("{} {}", path_, reason), path_, std::move(code));
}

void Field::expected(std::string_view what) const {
  if (!*this) refuse(fmt::format("is missing; it must be {}", what), "missing_required_parameter");
  refuse(fmt::format("must be {}, but is {}", what, describe(json())));
}

Body::Body(std::string_view text) {
  try {
    json_ = parse_ordered_json(text, "the request's body");
  } catch (const Error& error) {
    throw ApiError(400, error.what(), {}, "invalid_json");
  }
  if (!json_.is_object()) {
    throw ApiError(400, "the request's body must be a JSON object, but is " + describe(json_));
  }
}

Field Body::take(std::string_view key) {
  taken_.insert(key);
  return Field(&json_, {})[key];
}

Field Body::take(std::string_view key, std::string_view alias) {
  const Field field = take(key), other = take(alias);
  return field ? field : other;
}

void Body::refuse_unsupported() const {
  for (const auto& [key, neutral] : fields_that_matter().get_ref<const OrderedJson::object_t&>()) {
    const Field field = Field(&json_, {})[key];
    if (!field || field.json() == neutral || taken_.contains(key)) continue;
    field.refuse(fmt::format("is not supported; leave it out{}",
                             neutral.is_null() ? "" : ", or set it to " + neutral.dump()),
                 "unsupported_parameter");
  }
}

}  // namespace wick::server::openai
