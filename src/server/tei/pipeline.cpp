#include "server/tei/pipeline.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "server/tei/json_text.h"
#include "text/tokenizer/unicode.h"

namespace wick::server::tei {
namespace {

/// Less text is tokenized sooner than another worker wakes.
constexpr std::size_t kCharactersPerWorker = 2048;

std::size_t count_characters(const Item& item) {
  return tokenization::count_chars(item.first) + item.ids.size() +
         (item.second ? tokenization::count_chars(*item.second) : 0);
}

Headers compute_headers(std::size_t characters, std::int64_t tokens, const Timings& timings) {
  const auto milliseconds = [](double seconds) {
    return std::to_string(static_cast<std::int64_t>(seconds * 1000));
  };
  // TEI names this type on every device.
  return {{"x-compute-type", "gpu+optimized"},
          {"x-compute-characters", std::to_string(characters)},
          {"x-compute-tokens", std::to_string(tokens)},
          {"x-compute-time", milliseconds(timings.total)},
          {"x-total-time", milliseconds(timings.total)},
          {"x-tokenization-time", milliseconds(timings.tokenization)},
          {"x-queue-time", milliseconds(timings.queue)},
          {"x-inference-time", milliseconds(timings.inference)}};
}

}  // namespace

struct Pipeline::Call {
  std::shared_ptr<Exchange> exchange;
  Refuse refuse = nullptr;
  /// Set when its client leaves, or a stage fails.
  std::shared_ptr<std::atomic<bool>> ended = std::make_shared<std::atomic<bool>>(false);
  Task task;
  std::optional<Budget::Share> slots;
  std::shared_ptr<Budget::Share> answer_memory;

  // Several workers fill in the inputs, each taking the next item.
  std::vector<EmbeddingModel::Input> inputs;
  std::atomic<std::size_t> next_item = 0;
  std::atomic<std::size_t> tokenized_items = 0;

  std::size_t characters = 0;
  std::int64_t tokens = 0;
  std::int64_t truncated = 0;
  Stopwatch stopwatch;
  double tokenization_seconds = 0;
};

Pipeline::Pipeline(EmbeddingModel& model, ServedModel served, const Settings& settings,
                   Workers& workers, Metrics& metrics)
    : model_(model),
      served_(std::move(served)),
      slot_count_(settings.max_concurrent_requests),
      slots_(static_cast<std::size_t>(slot_count_)),
      workers_(workers),
      metrics_(metrics, served_.info, settings.max_batch_tokens),
      batcher_(
          [this, &model](std::span<const EmbeddingModel::Input> batch) {
            metrics_.batched(batch);
            return model.run(batch);
          },
          {.tokens = settings.max_batch_tokens,
           .inputs = settings.max_batch_requests.value_or(settings.max_batch_tokens)}) {
  metrics.watch("te_queue_size", "Inputs that wait for a batch", Metrics::Kind::gauge,
                [this] { return batcher_.waiting_inputs(); });
}

template <typename Stage>
void Pipeline::advance(Call& call, Stage stage) {
  const auto end_with = [&](const ApiError& error) {
    if (call.ended->exchange(true)) return;
    metrics_.failed(error);
    // Before the answer, so that the client's next request finds them free.
    call.slots.reset();
    call.exchange->respond(call.refuse(error));
  };
  try {
    if (!*call.ended) stage();
  } catch (const ApiError& error) {
    end_with(error);
  } catch (const std::exception& error) {
    end_with({500, error.what()});
  }
}

void Pipeline::handle(Planner plan, Refuse refuse, const HttpRequest& request,
                      const std::shared_ptr<Exchange>& exchange) {
  const auto call = std::make_shared<Call>();
  call->exchange = exchange;
  call->refuse = refuse;
  exchange->on_disconnect([ended = call->ended] { *ended = true; });
  advance(*call, [&] {
    call->task = plan(served_, Field(parse_body(request)));
    const std::vector<Item>& items = call->task.items;
    metrics_.received(std::ssize(items));
    admit(*call);
    for (const Item& item : items) call->characters += count_characters(item);
    call->inputs.resize(items.size());

    const std::size_t shares = std::min({items.size(), call->characters / kCharactersPerWorker,
                                         static_cast<std::size_t>(workers_.size())});
    for (std::size_t i = 1; i < shares; ++i) {
      workers_.resume([this, call] { advance(*call, [&] { tokenize(call); }); });
    }
    tokenize(call);
  });
}

void Pipeline::admit(Call& call) const {
  std::size_t count = call.task.items.size();
  if (call.task.is_bulk) {
    count = std::min(count, static_cast<std::size_t>(served_.rules.max_client_batch_size));
  }
  if (call.slots.emplace(slots_).grow_to(count)) return;
  throw ApiError(429, fmt::format("Model is overloaded: fewer than {} of the {} slots that "
                                  "--max-concurrent-requests sets are free",
                                  count, slot_count_));
}

void Pipeline::tokenize(const CallPtr& call) {
  std::vector<Item>& items = call->task.items;
  for (std::size_t i = call->next_item++; i < items.size() && !*call->ended;
       i = call->next_item++) {
    // Its text is needed no more, and the wait may be long.
    const Item item = std::move(items[i]);
    call->inputs[i] = served_.rules.tokenize(model_, item);
    call->inputs[i].per_token = call->task.per_token;
    if (++call->tokenized_items == items.size()) enqueue(call);
  }
}

void Pipeline::enqueue(const CallPtr& call) {
  for (const auto& input : call->inputs) {
    call->tokens += std::ssize(input.tokens.ids);
    if (input.tokens.truncated) ++call->truncated;
  }
  if (call->task.per_token) {
    const auto values = static_cast<std::size_t>(call->tokens * served_.info.token_dimensions);
    call->answer_memory =
        large_answers_.reserve(values * (sizeof(float) + kMaxFloatBytes), *call->exchange);
  }
  call->tokenization_seconds = call->stopwatch.seconds();
  const auto on_done = [this, call](Batcher::Result result) {
    workers_.resume([this, call, result = std::move(result)]() mutable {
      advance(*call, [&] { answer(*call, std::move(result)); });
    });
  };
  batcher_.submit({.inputs = std::move(call->inputs),
                   .is_bulk = call->task.is_bulk,
                   .cancelled = call->ended,
                   .on_done = on_done});
}

void Pipeline::answer(Call& call, Batcher::Result result) {
  if (!result.error.empty()) throw ApiError(424, result.error);
  HttpResponse response;
  call.task.format(response.body, {.outputs = result.outputs, .tokens = call.tokens});
  // The slots come free below, but a client may take long to read this.
  if (!call.answer_memory) large_answers_.reserve(response.body.size(), *call.exchange);
  const Timings timings{.total = call.stopwatch.seconds(),
                        .tokenization = call.tokenization_seconds,
                        .queue = result.queue_seconds,
                        .inference = result.inference_seconds};
  response.headers = compute_headers(call.characters, call.tokens, timings);
  response.headers.push_back({"x-truncated-inputs", std::to_string(call.truncated)});
  metrics_.succeeded(std::ssize(result.outputs), timings);
  call.slots.reset();
  call.exchange->respond(std::move(response));
}

}  // namespace wick::server::tei
