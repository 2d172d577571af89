"""OLMo 2, a model that wick does not ship, with batching, a KV cache and an OpenAI server.

python olmo2.py serve allenai/OLMo-2-0425-1B-Instruct 3000 [QUANTIZATION]
python olmo2.py generate allenai/OLMo-2-0425-1B "The sky is blue because" [QUANTIZATION]
"""

import sys

import wick
from wick import Batch, Config, Tensor, Weights, nn
from wick.fast import Rotation


class Sizes:
    def __init__(self, config: Config) -> None:
        self.vocabulary = config.integer("vocab_size")
        self.width = config.integer("hidden_size")
        self.hidden = config.integer("intermediate_size")
        self.layers = config.integer("num_hidden_layers", max=1024)
        self.heads = config.integer("num_attention_heads")
        self.kv_heads = config.integer("num_key_value_heads", self.heads)
        self.head_dim = config.integer("head_dim", self.width // self.heads)
        self.context = config.integer("max_position_embeddings")
        self.eps = config.number("rms_norm_eps", 1e-5)
        self.activation = config.activation("hidden_act", "silu")
        self.tied = config.flag("tie_word_embeddings", False)


class Layer:
    """Unlike Llama, it normalizes what attention and the MLP give, and the queries and keys."""

    def __init__(self, s: Sizes, w: Weights) -> None:
        a = w / "self_attn"
        self.attention = nn.Attention(
            a, s.heads, s.kv_heads, s.head_dim, head_norm_eps=s.eps, norms_across_heads=True
        )
        queries, keys = self.attention.queries, self.attention.keys
        self.qkv = nn.Linear(a, s.width, {"q_proj": queries, "k_proj": keys, "v_proj": keys})
        self.out = nn.Linear(a / "o_proj", queries, s.width)
        self.attention_norm = nn.RMSNorm(w / "post_attention_layernorm", s.width, s.eps)
        self.mlp = nn.Mlp(w / "mlp", s.width, s.hidden, s.activation)
        self.mlp_norm = nn.RMSNorm(w / "post_feedforward_layernorm", s.width, s.eps)

    def forward(self, x: Tensor, batch: Batch, rotation: Rotation) -> Tensor:
        attended = self.out(self.attention(self.qkv(x), batch, rotation))
        x = self.attention_norm(attended, residual=x)
        return self.mlp_norm.forward(self.mlp(x), residual=x)


class Olmo2(wick.Model):
    def __init__(self, config: Config, w: Weights) -> None:
        s = Sizes(config)
        super().__init__(context=s.context)
        self.embedding = nn.Embedding(w / "model.embed_tokens", w.share(s.vocabulary), s.width)
        self.rope = nn.RotaryEmbedding(w, wick.Rope.read(config, s.head_dim), s.head_dim)
        self.layers = [Layer(s, w / "model.layers" / i) for i in range(s.layers)]
        self.norm = nn.RMSNorm(w / "model.norm", s.width, s.eps)
        self.head = nn.LmHead(w / "lm_head", self.embedding, s.tied)

    def forward(self, batch: Batch) -> Tensor:
        """The batch holds the new tokens of many sequences, one after the other."""
        rotation = self.rope(batch)
        x: Tensor = self.embedding(batch.ids)
        for layer in self.layers:
            x = layer.forward(x, batch, rotation)
        return x

    def logits(self, hidden: Tensor) -> Tensor:
        return self.head.forward(hidden, norm=self.norm)


def main(command: str, name: str, argument: str, quantization: str = "") -> None:
    model = wick.Generator(name, family=Olmo2, quantization=quantization)
    if command == "generate":
        print(model.generate(argument, max_tokens=100).text)
        return
    with wick.Server(model, port=int(argument)) as server:
        print(server.url, flush=True)
        server.wait()


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5) or sys.argv[1] not in ("serve", "generate"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
