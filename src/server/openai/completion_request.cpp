#include "server/openai/completion_request.h"

#include "core/fail.h"

namespace wick::server::openai {
namespace {

std::vector<CompletionRequest::Prompt> read_prompts(const Field& field, const RequestRules& rules) {
  const OrderedJson& json = field.json();
  if (json.is_string()) return {field.string()};
  if (!json.is_array()) field.expected("a string, an array of token ids, or an array of either");
  if (json.empty() || json.front().is_number()) return {field.token_ids(rules.vocabulary)};

  std::vector<CompletionRequest::Prompt> prompts;
  for (const Field& prompt : field.items(static_cast<std::size_t>(rules.max_choices))) {
    if (prompt.json().is_array()) {
      prompts.emplace_back(prompt.token_ids(rules.vocabulary));
    } else {
      prompts.emplace_back(prompt.string());
    }
  }
  return prompts;
}

}  // namespace

CompletionRequest::CompletionRequest(Body body, const RequestRules& rules)
    : options(body, rules, kDefaultMaxTokens, body.take("echo").boolean_or(false)),
      prompts(read_prompts(body.take("prompt"), rules)),
      echo(body.take("echo").boolean_or(false)),
      add_special_tokens(body.take("add_special_tokens").boolean_or(true)) {
  if (const Field logprobs = body.take("logprobs"); logprobs && logprobs.json() != false) {
    options.logprobs = true;
    options.request.top_logprobs = static_cast<int>(logprobs.integer(0, Request::kMaxTopLogprobs));
    options.request.scores_prompt = echo;
  }
  if (std::ssize(prompts) * options.choices_per_prompt > rules.max_choices) {
    body.take("n").refuse(
        fmt::format("of {} for each of {} prompts is over the limit of {} choices",
                    options.choices_per_prompt, prompts.size(), rules.max_choices));
  }
  body.refuse_unsupported();
}

}  // namespace wick::server::openai
