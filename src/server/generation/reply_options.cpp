#include "server/generation/reply_options.h"

#include <charconv>

#include "core/entropy.h"
#include "core/fail.h"
#include "server/access.h"

namespace wick::server {
namespace {

constexpr double kMaxTemperature = 2;
constexpr double kMaxLogitBias = 100;

/// llama.cpp's. With no cut-off, the many unlikely tokens together spoil a reply now and then.
constexpr float kUsualTemperature = 0.8F;
constexpr float kUsualMinP = 0.05F;

/// The usual settings hold only as a pair, where neither the model nor the request shapes the draw.
Sampling default_sampling(Body& body, const RequestRules& rules) {
  Sampling sampling = rules.defaults.sampling;
  sampling.temperature = rules.defaults.stated_temperature.value_or(1);
  if (!rules.defaults.stated_temperature && !body.take("temperature") && !body.take("top_k") &&
      !body.take("top_p") && !body.take("min_p")) {
    sampling.temperature = kUsualTemperature;
    sampling.min_p = kUsualMinP;
  }
  return overridden(sampling, rules.flags);
}

Sampling read_sampling(Body& body, const Sampling& defaults) {
  const auto number = [&](std::string_view key, float unset, Config::Range<double> range) {
    return body.take(key).number_or(unset, range.min, range.max);
  };
  const std::int64_t top_k = body.take("top_k").integer_or(defaults.top_k, -1, INT32_MAX);
  return {.temperature = number("temperature", defaults.temperature, {0, kMaxTemperature}),
          .top_k = std::max(static_cast<int>(top_k), 0),
          .top_p = number("top_p", defaults.top_p, Sampling::kShare),
          .min_p = number("min_p", defaults.min_p, Sampling::kShare),
          .repeat_penalty = body.take("repetition_penalty", "repeat_penalty")
                                .number_or(defaults.repeat_penalty, Sampling::kPenalty.min,
                                           Sampling::kPenalty.max),
          .presence_penalty = number("presence_penalty", 0, Sampling::kAdditivePenalty),
          .frequency_penalty = number("frequency_penalty", 0, Sampling::kAdditivePenalty)};
}

std::uint64_t read_seed(const Field& field, std::optional<std::uint64_t> usual) {
  // llama.cpp and vLLM take -1 for "any".
  if (!field || (!field.json().is_number_unsigned() && field.json() == -1))
    return usual ? *usual : random_bits();
  if (field.json().is_number_unsigned()) return field.json().get<std::uint64_t>();
  return static_cast<std::uint64_t>(field.integer(INT64_MIN, INT64_MAX));
}

std::map<TokenId, float> read_logit_bias(const Field& field, std::int64_t vocabulary) {
  std::map<TokenId, float> biases;
  if (!field) return biases;
  for (const auto& [key, value] : field.object().get_ref<const OrderedJson::object_t&>()) {
    TokenId id = -1;
    const char* end = key.data() + key.size();
    if (std::from_chars(key.data(), end, id).ptr != end || id < 0 || id >= vocabulary) {
      field.refuse(fmt::format("has the key {}, which is not a token id from 0 to {}", quote(key),
                               vocabulary - 1));
    }
    biases[id] = Field(&value, field.path()).number_or(0, -kMaxLogitBias, kMaxLogitBias);
  }
  return biases;
}

/// As in llama.cpp, which calls it n_predict, -1 means no limit.
std::optional<std::int64_t> read_max_tokens(Body& body, std::optional<std::int64_t> usual,
                                            std::int64_t least) {
  const Field newer = body.take("max_completion_tokens");
  const Field older = body.take("max_tokens", "n_predict");
  const Field& field = newer ? newer : older;
  if (!field) return usual;
  if (field.json().is_number() && field.json().get<double>() == -1) return std::nullopt;
  return field.integer(least, INT32_MAX);
}

void read_min_tokens(const Field& field, Request& request) {
  const std::int64_t least = field.integer_or(0, 0, request.max_tokens.value_or(INT32_MAX));
  if (least == 0) return;
  TokenRules rules = request.rules ? *request.rules : TokenRules();
  rules.min_new_tokens = least;
  request.rules = std::make_shared<const TokenRules>(std::move(rules));
}

StreamOptions read_stream(Body& body) {
  const Field options = body.take("stream_options");
  return {.enabled = body.take("stream").boolean_or(false),
          .usage_at_end = options["include_usage"].boolean_or(false),
          .usage_in_every_chunk = options["continuous_usage_stats"].boolean_or(false)};
}

}  // namespace

ReplyOptions::ReplyOptions(Body& body, const RequestRules& rules,
                           std::optional<std::int64_t> usual_max_tokens, bool may_be_empty)
    : request{.sampling = read_sampling(body, default_sampling(body, rules)),
              .seed = read_seed(body.take("seed"), rules.flags.seed),
              .logit_bias = read_logit_bias(body.take("logit_bias"), rules.vocabulary),
              .rules = rules.defaults.rules},
      stop(rules.flags.stop),
      choices_per_prompt(body.take("n").integer_or(1, 1, rules.max_choices)),
      ignore_eos(body.take("ignore_eos").boolean_or(rules.flags.ignore_eos)),
      skip_special_tokens(body.take("skip_special_tokens").boolean_or(true)),
      stream(read_stream(body)) {
  read_stop(body.take("stop"));
  if (!body.take("cache_prompt").boolean_or(true)) request.cache_scope.reset();
  for (const char* key : {"cache_salt", "prompt_cache_key", "user", "safety_identifier"}) {
    read_cache_name(body.take(key));
  }

  if (const Field model = body.take("model")) {
    const std::string& name = model.string();
    // Where there is only one model, clients make up names for it.
    if (!name.empty() && !rules.models.adapters().empty())
      request.adapter = rules.models.find(name);
  }

  request.max_tokens =
      read_max_tokens(body, rules.flags.max_tokens ? rules.flags.max_tokens : usual_max_tokens,
                      may_be_empty ? 0 : 1);
  read_min_tokens(body.take("min_tokens"), request);

  const Field best_of = body.take("best_of");
  if (best_of.integer_or(1, 1, INT32_MAX) > choices_per_prompt) {
    best_of.refuse("above n is not supported; ask for n choices with logprobs, and pick one",
                   "unsupported_parameter");
  }

  const Field stop_tokens = body.take("stop_token_ids");
  std::vector<TokenId>& ends = request.end_tokens;
  stop_tokens.items(kMaxStopTokens);
  ends = stop_tokens.token_ids(rules.vocabulary);
  if (!ignore_eos) {
    ends.insert(ends.end(), rules.defaults.end_tokens.begin(), rules.defaults.end_tokens.end());
  }
}

void ReplyOptions::read_stop(const Field& field) {
  if (!field) return;
  stop.clear();
  for (const Field& item :
       field.json().is_string() ? std::vector{field} : field.items(kMaxStopStrings)) {
    if (item.string().size() > kMaxStopBytes) {
      item.expected(fmt::format("a string of at most {} bytes", kMaxStopBytes));
    }
    if (!item.string().empty()) stop.push_back(item.string());
  }
}

void ReplyOptions::read_cache_name(const Field& field) {
  // Names are written as JSON, so no two sets of them run together into the same scope.
  const std::string name = field.json().dump();
  if (name.size() > kMaxCacheNameBytes) {
    field.expected(fmt::format("at most {} bytes as JSON", kMaxCacheNameBytes));
  }
  if (request.cache_scope) *request.cache_scope += name + '\n';
}

void ReplyOptions::set_sender(const HttpRequest& http) {
  if (request.cache_scope) *request.cache_scope += credentials_of(http);
}

}  // namespace wick::server
