#pragma once

#include <gmock/gmock.h>

#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "replies.h"
#include "support/tiny_model.h"
#include "wick/autograd.h"
#include "wick/model.h"
#include "wick/random.h"

namespace wick::test {

struct ToyConfig {
  static constexpr Model::Source kText{Media::Kind::text, 200};
  static constexpr std::int64_t kSamplesPerPosition = 4;
  static constexpr Model::Source kAudio{Media::Kind::audio, 70 * kSamplesPerPosition, 70};

  /// Of its self-attention, if it has any.
  std::optional<std::int64_t> window = 0;
  bool is_recurrent = false;
  std::optional<Model::Source> source;
  std::int64_t adapters = 0;
  std::int64_t head_dim = 8;
};

/// Of a ToyModel's keys and values, with the usual head dim.
inline constexpr std::int64_t kPageBytes = kPageSize * 2 * 16 * sizeof(float);

/// A model on the public API with any mix of recurrence, self-attention and cross-attention. An
/// adapter scales its embeddings.
class ToyModel final : public Model {
 public:
  /// `passes` gets the number of sources in each pass of the encoder.
  ToyModel(const ToyConfig& c, const Weights& w, std::vector<std::size_t>* passes = nullptr)
      : Model({.context = 1024, .source = c.source}),
        width_(2 * c.head_dim),
        passes_(passes),
        embedding_(w / "embed", w.share(TinyModel::kVocabulary), width_),
        norm_(w / "norm", width_, 1e-6),
        head_(w / "head", embedding_, true) {
    for (std::int64_t i = 0; c.is_recurrent && i < 2; ++i) {
      memories_.push_back({{w / "memory" / i, width_, width_, false}, w.state({2, c.head_dim})});
    }
    if (c.window) {
      const nn::Attention attention(w, {2, 2, c.head_dim, *c.window});
      const Share heads = attention.queries();
      self_.emplace(attention, nn::Linear(w, width_, {{"q", heads}, {"k", heads}, {"v", heads}}),
                    nn::Linear(w / "out", heads, width_));
    }
    if (c.source) {
      const Weights own = w / "cross";
      const nn::CrossAttention attention(own, {2, 2, c.head_dim, 1});
      const Share heads = attention.queries();
      cross_.emplace(attention, nn::Linear(own / "q", width_, heads),
                     nn::Linear(own, width_, {{"k", heads}, {"v", heads}}),
                     nn::Linear(own / "out", heads, width_));
      if (c.source->kind == Media::Kind::audio) {
        ear_.emplace(w / "ear", ToyConfig::kSamplesPerPosition, width_);
      }
    }
  }

  Tensor forward(const Batch& batch) const override {
    Tensor x = embedding_.forward(batch.ids);
    if (batch.adapters.defined()) x = x * (batch.adapters + 2).to(x.dtype()).unsqueeze(1);
    for (const auto& [input, state] : memories_) {
      x = x + state.scan(batch, input.forward(x), [&](const Tensor& before, const Tensor& u) {
        const Tensor after = before * 0.995 + tanh(u).view(before.shape()) * 0.1;
        return std::pair(after, after.flatten(1).to(u.dtype()));
      });
    }
    if (self_) x = x + self_->out.forward(self_->attention.forward(self_->qkv.forward(x), batch));
    if (cross_) {
      const auto& [attention, q, kv, out] = *cross_;
      x = x + out.forward(attention.forward(q.forward(x), kv, batch));
    }
    return x;
  }

  Tensor logits(const Tensor& hidden) const override { return head_.forward(hidden, &norm_); }

  Tensor encode(std::span<const Media> media, const Batch& batch) const override {
    if (passes_) passes_->push_back(media.size());
    const DType dtype = norm_.weight.dtype();
    const Tensor places = sin(batch.positions.to(dtype)).unsqueeze(1);
    if (!ear_) return embedding_.forward(batch.ids) + places;
    Tensors samples;
    for (const Media& one : media) samples.push_back(one.data);
    return ear_->forward(cat(samples).view({-1, ToyConfig::kSamplesPerPosition}).to(dtype)) +
           places;
  }

 private:
  struct Memory {
    nn::Linear input;
    State state;
  };
  struct Self {
    Self(nn::Attention a, nn::Linear in, nn::Linear o)
        : attention(std::move(a)), qkv(std::move(in)), out(std::move(o)) {}

    nn::Attention attention;
    nn::Linear qkv, out;
  };
  struct Cross {
    Cross(nn::CrossAttention a, nn::Linear query, nn::Linear keys, nn::Linear o)
        : attention(a), q(std::move(query)), kv(std::move(keys)), out(std::move(o)) {}

    nn::CrossAttention attention;
    nn::Linear q, kv, out;
  };

  std::int64_t width_;
  std::vector<std::size_t>* passes_;
  nn::Embedding embedding_;
  nn::RMSNorm norm_;
  nn::LmHead head_;
  std::vector<Memory> memories_;
  std::optional<Self> self_;
  std::optional<Cross> cross_;
  std::optional<nn::Linear> ear_;
};

inline ModelBuilder builder(const ToyConfig& config, std::vector<std::size_t>* passes = nullptr) {
  return [=](const Weights& weights) {
    ledger_of(weights).adapters = config.adapters;
    return std::make_unique<ToyModel>(config, weights, passes);
  };
}

inline Media text_source(const std::vector<TokenId>& tokens) {
  return {Media::Kind::text, Tensor::from(tokens, {std::ssize(tokens)})};
}

inline Media audio_source(double pitch) {
  return {Media::Kind::audio, sin(arange(ToyConfig::kAudio.length, DType::f32) * pitch)};
}

/// Compares a reply with one forward over a whole sequence, which ends with it.
inline void expect_logprobs(const Model& model, const Batch& batch, const Output& output) {
  ASSERT_EQ(output.error, "");
  ASSERT_FALSE(output.tokens.empty());
  const std::int64_t prompt = batch.ids.size(0) - std::ssize(output.tokens);
  const Tensor hidden = model.forward(batch).slice(0, prompt - 1, -1);
  const auto expected = log_softmax(model.logits(hidden), 1).to_vector<float>();
  for (std::size_t i = 0; i < output.tokens.size(); ++i) {
    ASSERT_NEAR(output.logprobs[i], expected[i * TinyModel::kVocabulary + output.tokens[i]], 1e-4)
        << "token " << i << " after " << prompt;
  }
}

/// A ToyModel's tensors, its engines, and what they should reply.
class Toy {
 public:
  explicit Toy(const ToyConfig& config) : config_(config) {
    manual_seed(1);
    const Weights initial = Weights::random({.trainable = true});
    const ToyModel model(config, initial);
    // Large enough that every input shows in the logits.
    for (const auto& [path, tensor] : initial.named_parameters()) {
      tensors_[path] = tensor.detach() * (tensor.dim() == 2 ? 15 : 1);
    }
  }

  const TensorMap& tensors() const { return tensors_; }
  /// Since the last engine was made.
  const std::vector<std::size_t>& encoder_passes() const { return passes_; }

  /// Its cache starts out full of NaN, but for the slot of padding.
  std::unique_ptr<Engine> engine(const EngineOptions& options, Device device = Device::cpu()) {
    auto engine = std::make_unique<Engine>(builder(config_, &passes_),
                                           Weights(tensors_, {device, DType::f32}), options);
    for (const StateCache::Paged& paged : engine->cache().paged()) paged.pages.fill_(NAN);
    for (const Tensor& state : engine->cache().states())
      state.narrow(0, 0, options.slots).fill_(NAN);
    passes_.clear();
    return engine;
  }

  /// Compares with one forward over the whole sequence, which uses no cache.
  void expect_right(const Request& request, const Output& output) const {
    const NoGrad inference;
    const ToyModel model(config_, Weights(tensors_));
    std::vector<TokenId> whole = request.prompt;
    whole.insert(whole.end(), output.tokens.begin(), output.tokens.end());
    Batch batch = Batch::pack({&whole, 1}, Device::cpu());
    if (request.adapter) batch.adapters = full(batch.ids.shape(), *request.adapter, DType::i32);
    if (const auto& source = request.source) {
      const std::vector<TokenId> ids = source->kind == Media::Kind::text
                                           ? source->data.to_vector<TokenId>()
                                           : std::vector<TokenId>(config_.source->positions);
      const Batch layout = Batch::pack({&ids, 1}, Device::cpu());
      batch.source = model.encode({&*source, 1}, layout);
      batch.source_offsets = layout.query_offsets;
    }
    expect_logprobs(model, batch, output);
  }

  /// Runs them together, and checks each reply.
  std::vector<Output> check(Engine& engine, const std::vector<Request>& requests) const {
    std::vector<Output> outputs = run(engine, requests);
    for (std::size_t i = 0; i < requests.size(); ++i) expect_right(requests[i], outputs[i]);
    return outputs;
  }
  Output check_one(Engine& engine, const Request& request) const {
    return check(engine, {request})[0];
  }

 private:
  ToyConfig config_;
  TensorMap tensors_;
  std::vector<std::size_t> passes_;
};

/// The CPU's way of stepping and a GPU's, for a server with so many slots.
inline std::vector<EngineOptions> ways_of_stepping(std::int64_t slots) {
  std::vector<EngineOptions> ways{{}, kPipelined};
  for (EngineOptions& options : ways) {
    options.slots = slots;
    options.reuse = EngineOptions::Reuse::all;
  }
  return ways;
}

}  // namespace wick::test
