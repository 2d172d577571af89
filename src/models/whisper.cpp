#include "models/whisper.h"

#include <cmath>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

#include "wick/attention.h"
#include "wick/ops.h"

namespace wick::whisper {
namespace {

constexpr std::int64_t kFrameSamples = 400;
constexpr std::int64_t kHop = kWindowSamples / kFrames;
constexpr std::int64_t kFrequencies = kFrameSamples / 2 + 1;

Tensor make_waves() {
  const Tensor phases = arange(kFrameSamples, DType::f64) * (2 * std::numbers::pi / kFrameSamples);
  const Tensor hann = 0.5 - 0.5 * cos(phases);
  const Tensor angles = arange(kFrequencies, DType::f64).unsqueeze(1) * phases;
  return cat({cos(angles), sin(angles)}) * hann;
}

/// Triangles of equal area, evenly spaced on Slaney's scale: linear up to 1 kHz, then logarithmic.
Tensor make_filters(std::int64_t bins) {
  constexpr double kKneeHertz = 1000;
  constexpr double kKneeMel = 15;
  constexpr double kHighestHertz = kSampleRate / 2.0;
  const double log_step = std::log(6.4) / 27;
  const Tensor mels =
      linspace(0, kKneeMel + std::log(kHighestHertz / kKneeHertz) / log_step, bins + 2, DType::f64);
  const Tensor corners = where(lt(mels, kKneeMel), mels * (kKneeHertz / kKneeMel),
                               kKneeHertz * exp((mels - kKneeMel) * log_step))
                             .unsqueeze(1);
  const Tensor low = corners.narrow(0, 0, bins);
  const Tensor peak = corners.narrow(0, 1, bins);
  const Tensor high = corners.narrow(0, 2, bins);
  const Tensor hertz = linspace(0, kHighestHertz, kFrequencies, DType::f64);
  return relu(minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))) * 2 /
         (high - low);
}

/// The spectrogram that Whisper hears. Its Fourier transform is one matrix product.
class LogMel {
 public:
  LogMel(std::int64_t bins, Device device)
      : waves_(make_waves().to(DType::f32).to(device)),
        filters_(make_filters(bins).to(DType::f32).to(device)) {}

  /// From f32 [kWindowSamples] to f32 [kFrames, bins].
  Tensor forward(const Tensor& samples) const {
    constexpr double kDecades = 8;
    // A frame is centred on its hop, and spans two and a half of them.
    constexpr std::int64_t kMargin = kFrameSamples / 2;
    const Tensor hops =
        pad(samples.view({1, 1, -1}), {kMargin, 2 * kHop - kMargin}, PadMode::reflect)
            .view({-1, kHop});
    const Tensor frames = cat({hops.narrow(0, 0, kFrames), hops.narrow(0, 1, kFrames),
                               hops.narrow(0, 2, kFrames).narrow(1, 0, kFrameSamples - 2 * kHop)},
                              1);
    const Tensor amplitudes = linear(frames, waves_);
    const Tensors squares = chunk(amplitudes * amplitudes, 2, 1);
    const Tensor levels =
        log(maximum(linear(squares[0] + squares[1], filters_), 1e-10)) / std::numbers::ln10;
    return (maximum(levels, amax(levels) - kDecades) + 4) / 4;
  }

 private:
  /// The windowed cosines of each frequency, and then the sines.
  Tensor waves_;
  Tensor filters_;
};

/// What ends each layer of both stacks.
class FeedForward {
 public:
  FeedForward(const Weights& w, std::int64_t width, std::int64_t hidden)
      : norm_(w / "final_layer_norm", width),
        mlp_(w, {.width = width,
                 .hidden = hidden,
                 .activation = Activation::gelu,
                 .gated = false,
                 .has_bias = true,
                 .up = "fc1",
                 .down = "fc2"}) {}

  Tensor forward(const Tensor& x) const { return mlp_.forward(x, {&norm_, x}); }

 private:
  nn::LayerNorm norm_;
  nn::Mlp mlp_;
};

nn::Linear load_qkv(const Weights& w, std::int64_t width) {
  return {w, width, {{"q_proj", width}, {"k_proj", width}, {"v_proj", width}}};
}

class EncoderLayer {
 public:
  EncoderLayer(const Config& c, const Weights& w)
      : heads_(c.encoder.heads),
        norm_(w / "self_attn_layer_norm", c.width),
        qkv_(load_qkv(w / "self_attn", c.width)),
        out_(w / "self_attn.out_proj", c.width, c.width, true),
        feed_forward_(w, c.width, c.encoder.hidden) {}

  /// Of [windows, kAudioPositions, width].
  Tensor forward(const Tensor& x) const {
    const Tensors qkv = unbind(
        qkv_.forward(x, {.norm = &norm_}).view({x.size(0), kAudioPositions, 3, heads_, -1}), 2);
    const Tensor attended = attention(qkv[0], qkv[1], qkv[2]).flatten(2);
    return feed_forward_.forward(out_.forward(attended, {.residual = x}));
  }

 private:
  std::int64_t heads_;
  nn::LayerNorm norm_;
  nn::Linear qkv_, out_;
  FeedForward feed_forward_;
};

class AudioEncoder {
 public:
  AudioEncoder(const Config& c, const Weights& w)
      : dtype_(w.dtype()),
        log_mel_(c.mel_bins, w.device()),
        first_(w / "conv1", c.mel_bins, c.width, 3, {.padding = 1}),
        second_(w / "conv2", c.width, c.width, 3, {.stride = 2, .padding = 1}),
        positions_(w.matrix("embed_positions.weight", kAudioPositions, c.width)),
        norm_(w / "layer_norm", c.width) {
    for (std::int64_t i = 0; i < c.encoder.layers; ++i)
      layers_.emplace_back(c, w.for_many_tokens() / "layers" / i);
  }

  Tensor forward(std::span<const Media> windows) const {
    // One by one, since a GPU plans a convolution anew for each shape.
    Tensors embedded;
    for (const Media& window : windows) embedded.push_back(embed(window.data));
    Tensor x = embedded.size() == 1 ? embedded[0] : cat(embedded);
    embedded.clear();
    for (const EncoderLayer& layer : layers_) x = layer.forward(x);
    return norm_.forward(x).flatten(0, 1);
  }

 private:
  Tensor embed(const Tensor& samples) const {
    const Tensor bins = log_mel_.forward(samples).to(dtype_).unsqueeze(0).transpose(1, 2);
    return gelu(second_.forward(gelu(first_.forward(bins)))).transpose(1, 2) + positions_;
  }

  DType dtype_;
  LogMel log_mel_;
  nn::Conv1d first_, second_;
  Tensor positions_;
  std::vector<EncoderLayer> layers_;
  nn::LayerNorm norm_;
};

class DecoderLayer {
 public:
  DecoderLayer(const Config& c, const Weights& w)
      : heads_(c.decoder.heads),
        self_norm_(w / "self_attn_layer_norm", c.width),
        cross_norm_(w / "encoder_attn_layer_norm", c.width),
        self_(w / "self_attn", {c.decoder.heads, c.decoder.heads, c.width / c.decoder.heads}),
        cross_(w / "encoder_attn", {c.decoder.heads, c.decoder.heads, c.width / c.decoder.heads}),
        qkv_(load_qkv(w / "self_attn", c.width)),
        self_out_(w / "self_attn.out_proj", c.width, c.width, true),
        query_(w / "encoder_attn.q_proj", c.width, c.width, true),
        audio_kv_(w / "encoder_attn", c.width, {{"k_proj", c.width}, {"v_proj", c.width}}),
        cross_out_(w / "encoder_attn.out_proj", c.width, c.width, true),
        feed_forward_(w, c.width, c.decoder.hidden) {}

  /// `cross_queries`, if given, gets those of its attention to the audio.
  Tensor forward(Tensor x, const Batch& batch, Tensor* cross_queries = nullptr) const {
    const Tensor qkv = qkv_.forward(x, {.norm = &self_norm_});
    x = self_out_.forward(self_.forward(qkv, batch), {.residual = x});
    const Tensor queries = query_.forward(x, {.norm = &cross_norm_});
    if (cross_queries != nullptr) *cross_queries = queries;
    x = cross_out_.forward(cross_.forward(queries, audio_kv_, batch), {.residual = x});
    return feed_forward_.forward(x);
  }

  /// One head's weights for those queries, which the fused attention never writes out.
  Tensor cross_weights(const Tensor& queries, const Tensor& audio, std::int64_t head) const {
    const std::int64_t dim = queries.size(1) / heads_;
    const auto of_head = [&](const Tensor& all) {
      return all.narrow(1, head * dim, dim).to(DType::f32).to(Device::cpu());
    };
    const Tensor scores = linear(of_head(queries), of_head(audio_kv_.forward(audio)));
    return softmax(scores / std::sqrt(static_cast<double>(dim)), -1);
  }

 private:
  std::int64_t heads_;
  nn::LayerNorm self_norm_, cross_norm_;
  nn::Attention self_;
  nn::CrossAttention cross_;
  nn::Linear qkv_, self_out_, query_, audio_kv_, cross_out_;
  FeedForward feed_forward_;
};

class Whisper final : public Model {
 public:
  Whisper(const Config& c, const Weights& w)
      : Model({.context = c.context,
               .has_last_position = true,
               .source = Source{Media::Kind::audio, kWindowSamples, kAudioPositions}}),
        encoder_(c, w / "model.encoder"),
        tokens_(w / "model.decoder.embed_tokens", c.vocabulary, c.width),
        positions_(w / "model.decoder.embed_positions", c.context, c.width),
        norm_(w / "model.decoder.layer_norm", c.width),
        head_(w / "proj_out", tokens_, true) {
    for (std::int64_t i = 0; i < c.decoder.layers; ++i)
      layers_.emplace_back(c, w / "model.decoder.layers" / i);
  }

  Tensor encode(std::span<const Media> media, const Batch& /*batch*/) const override {
    return encoder_.forward(media);
  }

  Tensor forward(const Batch& batch) const override {
    Tensor x = embed(batch);
    for (const DecoderLayer& layer : layers_) x = layer.forward(x, batch);
    return x;
  }

  Tensor logits(const Tensor& hidden) const override { return head_.forward(hidden, &norm_); }

  Tensors attention_weights(const Media& window, Batch batch, const std::set<Head>& heads) const {
    batch.source = encoder_.forward({&window, 1});
    const std::vector<std::int32_t> offsets = {0, kAudioPositions};
    batch.source_offsets = Tensor::from(offsets, {2}).to(batch.ids.device());
    Tensor x = embed(batch);
    Tensor queries;
    Tensors weights;
    std::int64_t layers_done = 0;
    for (const Head& head : heads) {
      while (layers_done <= head.layer) x = layers_.at(layers_done++).forward(x, batch, &queries);
      weights.push_back(layers_[head.layer].cross_weights(queries, batch.source, head.index));
    }
    return weights;
  }

 private:
  Tensor embed(const Batch& batch) const {
    return tokens_.forward(batch.ids) + positions_.forward(batch.positions);
  }

  AudioEncoder encoder_;
  nn::Embedding tokens_, positions_;
  std::vector<DecoderLayer> layers_;
  nn::LayerNorm norm_;
  nn::LmHead head_;
};

/// Whisper was released in f16, and most of its checkpoints hold those very values as f32. Writing
/// a token reads all of the decoder, so on the CPU it is about twice as fast from the narrower
/// form.
void narrow_decoder_if_exact(StoredTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    const bool is_decoders = name.starts_with("model.decoder.") || name.starts_with("proj_out.");
    if (!is_decoders || tensor.dtype() != DType::f32 || tensor.shape().rank() != 2) continue;
    const Tensor wide = tensor.read();
    const Tensor narrow = wide.to(DType::f16);
    // A model that was trained further has other values throughout.
    if (!all(eq(narrow, wide)).item<bool>()) return;
    tensor.release();
    tensor = narrow;
  }
}

}  // namespace

Config Config::read(const wick::Config& json) {
  constexpr wick::Config::Range<std::int64_t> kSizes{1, 1 << 20};
  if (!describes(json))
    json.unsupported("model_type", json.text("model_type", ""), "the type whisper");
  if (const std::string name = json.text("activation_function", "gelu"); name != "gelu") {
    json.unsupported("activation_function", name, "gelu");
  }
  json.integer("max_source_positions", {kAudioPositions, kAudioPositions}, kAudioPositions);

  const std::int64_t width = json.integer("d_model", kSizes);
  const auto read_stack = [&](const std::string& side) {
    const Stack stack{.layers = json.integer(side + "_layers", {1, 1024}),
                      .heads = json.integer(side + "_attention_heads", kSizes),
                      .hidden = json.integer(side + "_ffn_dim", kSizes)};
    if (width % (2 * stack.heads) != 0)
      json.refuse(side + "_attention_heads", "must divide half of d_model");
    return stack;
  };
  return {.mel_bins = json.integer("num_mel_bins", {1, 512}, 80),
          .width = width,
          .vocabulary = json.integer("vocab_size", kSizes),
          .context = json.integer("max_target_positions", {16, 1 << 16}, 448),
          .encoder = read_stack("encoder"),
          .decoder = read_stack("decoder")};
}

Weights laid_out(const Weights& stored) {
  const Weights tied = stored.adapted([](StoredTensors& tensors) {
    merge_tied(tensors, "model.decoder.embed_tokens.weight", "proj_out.weight");
  });
  return tied.device().is_cpu() && tied.dtype() == DType::f32
             ? tied.adapted(narrow_decoder_if_exact)
             : tied;
}

std::unique_ptr<Model> build(const Config& config, const Weights& weights) {
  return std::make_unique<Whisper>(config, weights);
}

Tensors attention_weights(const Model& model, const Media& window, Batch sequence,
                          const std::set<Head>& heads) {
  return dynamic_cast<const Whisper&>(model).attention_weights(window, std::move(sequence), heads);
}

}  // namespace wick::whisper
