// OLMo 2, a model that wick does not ship, with batching, a KV cache and an OpenAI server:
//   olmo2_example serve allenai/OLMo-2-0425-1B-Instruct 3000 [QUANTIZATION]
//   olmo2_example generate allenai/OLMo-2-0425-1B "The sky is blue because" [QUANTIZATION]
#include <wick/error.h>
#include <wick/model.h>
#include <wick/server.h>

#include <iostream>
#include <sstream>

using namespace wick;

struct Sizes {
  explicit Sizes(const Config& json) : config(json) {}

  const Config config;
  const std::int64_t vocabulary = config.integer("vocab_size");
  const std::int64_t width = config.integer("hidden_size");
  const std::int64_t hidden = config.integer("intermediate_size");
  const std::int64_t layers = config.integer("num_hidden_layers", limits::kLayers);
  const std::int64_t heads = config.integer("num_attention_heads");
  const std::int64_t kv_heads = config.integer("num_key_value_heads", limits::kHeads, heads);
  const std::int64_t head_dim = config.integer("head_dim", limits::kHeadDim, width / heads);
  const std::int64_t context = config.integer("max_position_embeddings");
  const double eps = config.number("rms_norm_eps", {0, 1}, 1e-5);
  const Activation activation = config.activation("hidden_act", Activation::silu);
  const bool tied = config.flag("tie_word_embeddings", false);
};

// Unlike Llama, it normalizes what attention and the MLP give, and also the queries and keys.
struct Layer {
  Layer(const Sizes& s, const Weights& w)
      : attention(w / "self_attn", {.heads = s.heads,
                                    .kv_heads = s.kv_heads,
                                    .head_dim = s.head_dim,
                                    .head_norm_eps = s.eps,
                                    .norms_across_heads = true}),
        qkv(w / "self_attn", s.width,
            {{"q_proj", attention.queries()},
             {"k_proj", attention.keys()},
             {"v_proj", attention.keys()}}),
        out(w / "self_attn.o_proj", attention.queries(), s.width),
        attention_norm(w / "post_attention_layernorm", s.width, s.eps),
        mlp(w / "mlp", {s.width, s.hidden, s.activation}),
        mlp_norm(w / "post_feedforward_layernorm", s.width, s.eps) {}

  Tensor forward(const Tensor& x, const Batch& batch, const fast::Rotation& rotation) const {
    const Tensor attended = out.forward(attention.forward(qkv.forward(x), batch, rotation));
    const Tensor h = attention_norm.forward(attended, /*residual=*/x);
    return mlp_norm.forward(mlp.forward(h), /*residual=*/h);
  }

  nn::Attention attention;
  nn::Linear qkv, out;
  nn::RMSNorm attention_norm;
  nn::Mlp mlp;
  nn::RMSNorm mlp_norm;
};

struct Olmo2 : Model {
  Olmo2(const Config& config, const Weights& w) : Olmo2(Sizes(config), w) {}
  Olmo2(const Sizes& s, const Weights& w)
      : Model({.context = s.context}),
        embedding(w / "model.embed_tokens", w.share(s.vocabulary), s.width),
        rope(w, Rope::read(s.config, s.head_dim), s.head_dim),
        norm(w / "model.norm", s.width, s.eps),
        head(w / "lm_head", embedding, s.tied) {
    for (std::int64_t i = 0; i < s.layers; ++i) layers.emplace_back(s, w / "model.layers" / i);
  }

  // The batch holds the new tokens of many sequences, one after the other.
  Tensor forward(const Batch& batch) const override {
    const fast::Rotation rotation = rope.forward(batch);
    Tensor x = embedding.forward(batch.ids);
    for (const Layer& layer : layers) x = layer.forward(x, batch, rotation);
    return x;
  }

  Tensor logits(const Tensor& hidden) const override { return head.forward(hidden, &norm); }

  nn::Embedding embedding;
  nn::RotaryEmbedding rope;
  std::vector<Layer> layers;
  nn::RMSNorm norm;
  nn::LmHead head;
};

int main(int argc, char** argv) try {
  const std::string_view command = argc > 3 ? argv[1] : "";
  if (command != "serve" && command != "generate") {
    throw Error("usage: olmo2_example serve|generate MODEL PORT|PROMPT [QUANTIZATION]");
  }
  Generator model(argv[2], {.quantization = argc > 4 ? argv[4] : "", .family = family<Olmo2>()});
  if (command == "generate") {
    std::cout << model.generate(argv[3], {.max_tokens = 100}).text << '\n';
  } else {
    ServeOptions options;
    if (!(std::istringstream(argv[3]) >> options.port)) throw Error("PORT must be 0 to 65535");
    const Server server(model, options);
    std::cout << server.url() << '\n' << std::flush;
    server.wait();
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
