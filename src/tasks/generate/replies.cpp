#include "tasks/generate/replies.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/entropy.h"
#include "core/fail.h"
#include "core/interrupt.h"
#include "core/stopwatch.h"

namespace wick {
namespace {

std::optional<int> chosen_adapter(const AdapterNames& names, const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (const std::optional<int> found = find_adapter(names, name)) return found;
  fail("generate: there is no adapter {}; the Generator's `adapters` are {}", quote(name),
       names.empty() ? "none" : listed(names));
}

/// All of a request but its prompt.
Request shared_request(const GenerateOptions& options, const GenerationService& service) {
  const GenerationConfig& defaults = service.defaults();
  if (!options.temperature && defaults.sampling.temperature == 0 &&
      (options.top_k || options.top_p || options.min_p)) {
    warn(
        "this model takes the likeliest token unless a temperature is set, so top_k, top_p and "
        "min_p have no effect");
  }
  return {.max_tokens = options.max_tokens,
          .sampling = overridden(defaults.sampling, options),
          .seed = options.seed ? *options.seed : random_bits(),
          .end_tokens = options.ignore_eos ? std::vector<TokenId>() : defaults.end_tokens,
          .rules = defaults.rules,
          .adapter = chosen_adapter(service.adapters(), options.adapter)};
}

/// What the steps have brought. The caller hears of it between steps, where it may throw.
struct News {
  std::string error;
  std::string text;
  std::vector<ReplyEvent> events;
};

/// A reader needs these markers, but where they are special tokens they are no part of a text.
std::string without_reasoning_marker(std::string text, Reasoning reasoning) {
  if (reasoning.syntax == nullptr) return text;
  for (const std::string_view marker : reasoning.syntax->markers()) {
    if (const std::size_t at = text.rfind(marker); at != std::string::npos) {
      text.erase(at, marker.size());
    }
  }
  return text;
}

/// Builds one completion.
class RunningReply {
 public:
  RunningReply(std::size_t index, const ReplyPlan& plan, std::shared_ptr<ReplyText> text,
               std::int64_t prompt_tokens, std::shared_ptr<News> news)
      : index_(index),
        reader_(plan.reader()),
        reasoning_(plan.reasoning()),
        marker_tokens_(plan.marker_tokens()),
        text_(std::move(text)),
        news_(std::move(news)),
        completion_{.prompt_tokens = prompt_tokens} {}

  /// Returns whether the reply goes on.
  bool add(const GenerationService::Delta& delta) {
    const Event& event = delta.event;
    if (!event.error.empty()) {
      news_->error = event.error;
      return false;
    }
    const double seconds = stopwatch_.seconds();
    if (completion_.tokens.empty()) completion_.prefill_seconds = seconds;
    completion_.decode_seconds = seconds - completion_.prefill_seconds;
    completion_.cached_tokens = event.cached_tokens;
    completion_.drafted_tokens += event.drafted;
    completion_.accepted_tokens += event.was_drafted ? 1 : 0;
    completion_.tokens.push_back(event.token);
    completion_.logprobs.push_back(event.logprob);
    const bool is_marker = std::ranges::count(marker_tokens_, event.token) > 0;
    show(is_marker ? without_reasoning_marker(delta.text, reasoning_) : delta.text);
    read(delta.text, event.finish);
    return !is_done_;
  }

  void cut_short() {
    if (is_done_) return;
    const std::string rest = text_->finish();
    show(rest);
    read(rest, FinishReason::cancelled);
  }

  Completion take() {
    completion_.content = std::move(parts_.content);
    completion_.reasoning = std::move(parts_.reasoning);
    completion_.tool_calls = std::move(parts_.calls);
    return std::move(completion_);
  }

 private:
  void show(const std::string& text) {
    completion_.text += text;
    news_->text += text;
  }

  void read(const std::string& text, std::optional<FinishReason> finish) {
    for (ReplyEvent& event : reader_.add(text, finish)) {
      parts_.add(event);
      is_done_ = event.kind == ReplyEvent::Kind::done;
      if (is_done_) completion_.finish_reason = event.finish_reason;
      event.index = index_;
      news_->events.push_back(std::move(event));
    }
  }

  std::size_t index_;
  ReplyReader reader_;
  Reasoning reasoning_;
  std::vector<TokenId> marker_tokens_;
  std::shared_ptr<ReplyText> text_;
  std::shared_ptr<News> news_;
  Stopwatch stopwatch_;
  ReplyParts parts_;
  Completion completion_;
  bool is_done_ = false;
};

/// One call's replies. They are submitted as room comes free, so a batch may have any size, and
/// those that are left are withdrawn however the call ends.
class ReplyBatch {
 public:
  ReplyBatch(GenerationService& service, std::vector<ChatPrompt> prompts, const ReplyRules& rules,
             const GenerateOptions& options)
      : service_(service),
        options_(options),
        prompts_(std::move(prompts)),
        shared_(shared_request(options, service)),
        completions_(prompts_.size()) {
    // Schemas take long to compile, and the prompts differ in no other way that a plan heeds.
    for (const ChatPrompt& prompt : prompts_) {
      plans_.try_emplace(prompt.reasoning, rules, prompt, service.text().tables());
    }
  }
  ~ReplyBatch() {
    for (const auto& [index, running] : running_) running.cancel();
  }
  ReplyBatch(const ReplyBatch&) = delete;
  ReplyBatch& operator=(const ReplyBatch&) = delete;

  void check() const {
    for_each_prompt(prompts_.size(),
                    [&](std::size_t index) { service_.prompt_use().check(prompts_[index].ids); });
  }

  /// Returns whether all replies have ended.
  bool advance() {
    tell();
    if (options_.cancel != nullptr && *options_.cancel) cut_short();
    poll_interrupt();
    while (next_ < prompts_.size() && service_.has_room()) {
      GenerationService::Job job = next_job();
      running_.rbegin()->second.cancel = service_.submit({std::move(job)}).value();
    }
    return next_ == prompts_.size() && running_.empty();
  }

  std::vector<Completion> take() { return std::move(completions_); }

 private:
  struct Running {
    std::shared_ptr<RunningReply> reply;
    GenerationService::Cancel cancel = [] {};
  };

  GenerationService::Job next_job() {
    ChatPrompt& prompt = prompts_[next_];
    const ReplyPlan& plan = plans_.at(prompt.reasoning);
    GenerationService::Job job{.request = nth_request(shared_, next_, std::move(prompt.ids)),
                               .stop = options_.stop};
    job.follow(plan, options_.ignore_eos);
    const auto reply = std::make_shared<RunningReply>(next_, plan, job.make_text(service_),
                                                      std::ssize(job.request.prompt), news_);
    job.on_delta = std::bind_front(&RunningReply::add, reply);
    running_[next_++].reply = reply;
    return job;
  }

  void tell() {
    const News news = std::exchange(*news_, {});
    if (!news.error.empty()) throw Error(news.error);
    if (options_.on_text && !news.text.empty()) options_.on_text(news.text);
    for (const ReplyEvent& event : news.events) {
      if (event.kind == ReplyEvent::Kind::done) {
        const Running ended = std::move(running_.extract(event.index).mapped());
        ended.cancel();
        completions_[event.index] = ended.reply->take();
      }
      if (options_.on_event) options_.on_event(event);
    }
  }

  void cut_short() {
    while (!running_.empty() || next_ < prompts_.size()) {
      if (running_.empty()) next_job();
      running_.begin()->second.reply->cut_short();
      tell();
    }
  }

  GenerationService& service_;
  const GenerateOptions& options_;
  std::vector<ChatPrompt> prompts_;
  Request shared_;
  std::map<Reasoning, ReplyPlan> plans_;
  /// Withdrawn jobs may outlive the call.
  std::shared_ptr<News> news_ = std::make_shared<News>();
  std::size_t next_ = 0;
  std::map<std::size_t, Running> running_;
  std::vector<Completion> completions_;
};

}  // namespace

void for_each_prompt(std::size_t count, const std::function<void(std::size_t)>& visit) {
  for (std::size_t index = 0; index < count; ++index) {
    try {
      visit(index);
    } catch (const Error& error) {
      if (count == 1) throw;
      fail("prompt {} of the batch: {}", index, error.what());
    }
    poll_interrupt();
  }
}

std::vector<Completion> make_replies(GenerationService& service, std::vector<ChatPrompt> prompts,
                                     const ReplyRules& rules, const GenerateOptions& options) {
  GenerationService::Call call(service);
  const std::size_t count = prompts.size();
  if (options.on_text && count > 1) {
    fail("generate: on_text would mix a batch's replies; use on_event, which tells them apart");
  }
  service.text().check_stop_strings(options.stop);
  if (rules.content_schema) service.text().tokenizer();

  ReplyBatch batch(service, std::move(prompts), rules, options);
  call.make_room(count);
  batch.check();
  call.run_until([&] { return batch.advance(); });
  return batch.take();
}

}  // namespace wick
