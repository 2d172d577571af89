#include "engine/prompt_scorer.h"

#include <algorithm>

#include "wick/ops.h"

namespace wick {

PromptScorer::PromptScorer(const Step& step, Device device) {
  std::vector<std::int64_t> next;
  for (const Step::Row& row : step.rows) {
    const std::span scored = row.scored();
    const std::int64_t listed = scored.empty() ? 0 : row.sequence->request.top_logprobs;
    rows_.push_back({std::ssize(next), std::ssize(scored), listed});
    most_listed_ = std::max(most_listed_, listed);
    next.insert(next.end(), scored.begin(), scored.end());
    next.resize(rows_.back().first + row.end - row.start);
  }
  next_tokens_ = Tensor::from(next, {std::ssize(next), 1}, device);
}

void PromptScorer::score(const Tensor& logits, std::int64_t first) {
  Tensor tokens = next_tokens_.narrow(0, first, logits.size(0));
  if (most_listed_ > 0)
    tokens = cat({tokens, topk(logits, std::min(most_listed_, logits.size(1))).indices}, 1);
  tokens_.push_back(tokens);
  logprobs_.push_back(gather(log_softmax(logits.to(DType::f32), 1), 1, tokens));
}

void PromptScorer::add_to(std::vector<Draw>& draws) const {
  const std::int64_t width = tokens_.front().size(1);
  const std::vector tokens = cat(tokens_, 0).to_vector<TokenId>();
  const std::vector logprobs = cat(logprobs_, 0).to_vector<float>();
  const auto entry = [&](std::int64_t at) { return TokenLogprob{tokens[at], logprobs[at]}; };
  const std::int64_t begin =
      std::ranges::find_if(rows_, [](const Row& row) { return row.scored > 0; })->first;
  for (std::size_t r = 0; r < rows_.size(); ++r) {
    const auto [first, scored, listed] = rows_[r];
    for (std::int64_t i = 0; i < scored; ++i) {
      const std::int64_t at = (first - begin + i) * width;
      ScoredToken token{entry(at), {}};
      for (std::int64_t rank = 1; rank <= std::min(listed, width - 1); ++rank)
        token.top_logprobs.push_back(entry(at + rank));
      draws[r].prompt_scores.push_back(std::move(token));
    }
  }
}

}  // namespace wick
