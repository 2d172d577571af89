"""T5 and its kin against transformers, in every command that takes them."""

import copy
import json
import shutil

import pytest
import torch
import transformers
import wick as package
from decoders import (
    VOCABULARY,
    change_config,
    change_weights,
    distance,
    generate,
    random_prompt,
    randomize,
)
from huggingface_hub import snapshot_download
from python_support import every_device, needs_gpu

TOLERANCE = 1e-3
F32 = ("--device", "cpu", "--dtype", "f32")
SMALL = {
    "model_type": "t5",
    "vocab_size": VOCABULARY,
    "d_model": 96,
    "d_kv": 64,
    "d_ff": 128,
    "num_heads": 2,
    "num_layers": 2,
    "decoder_start_token_id": 0,
}
FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
# As changes to SMALL.
VARIANTS = {
    "t5": {},
    "flan": {**FLAN, "num_decoder_layers": 3},
    "mt5": {"model_type": "mt5"},
    "odd": {
        "feed_forward_proj": "gated-silu",
        "relative_attention_num_buckets": 14,
        "relative_attention_max_distance": 50,
        "layer_norm_epsilon": 0.01,
        "decoder_start_token_id": 7,
    },
}


def write_t5(folder, changes, dtype=torch.float32):
    """Returns the model in f32. Its config.json holds just SMALL and `changes`."""
    config = json.dumps({**SMALL, **changes})
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(config)
    model = transformers.AutoModelForSeq2SeqLM.from_config(
        transformers.AutoConfig.from_pretrained(folder), attn_implementation="eager"
    )
    if not changes.get("tie_word_embeddings", True):
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    randomize(model).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if name.endswith(".q.weight"):
            weight /= SMALL["d_kv"] ** 0.5  # T5 does not scale its scores.
    model.to(dtype).save_pretrained(folder)
    shutil.copy(folder / "config.json", folder / "saved_config.json")
    (folder / "config.json").write_text(config)
    return model.float()


def logprobs(model, source, tokens):
    start = model.config.decoder_start_token_id
    ids, decoded = torch.tensor([source]), torch.tensor([[start, *tokens[:-1]]])
    logits = model(input_ids=ids, decoder_input_ids=decoded).logits[0]
    return logits.float().log_softmax(-1)[range(len(tokens)), tokens]


@pytest.fixture(scope="module")
def flan(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flan")
    return folder, write_t5(folder, FLAN)


@pytest.mark.parametrize("variant", VARIANTS)
def test_log_probabilities_are_those_of_transformers(wick, tmp_path, variant):
    """The reply outgrows a page and the last bucket. transformers 5 saves other keys."""
    model, source = write_t5(tmp_path, VARIANTS[variant]), random_prompt(150)
    for count in (140, 4):
        reply = generate(wick, tmp_path, source, *F32, count=count)
        assert reply["prompt_tokens"] == len(source)
        assert distance(reply["logprobs"], logprobs(model, source, reply["tokens"])) < TOLERANCE
        shutil.copy(tmp_path / "saved_config.json", tmp_path / "config.json")


@every_device
def test_a_batch_of_short_and_long_sources(flan, device):
    """One is longer than the context and than a chunk, and one comes twice."""
    folder, model = flan
    sources = [random_prompt(length) for length in (1, 600, 64, 9, 65, 9)]
    generator = package.Generator(folder, device=device, dtype=package.float32)
    replies = generator.generate_batch(sources, max_tokens=12, temperature=1, ignore_eos=True)
    for source, reply in zip(sources, replies, strict=True):
        assert reply.prompt_tokens == len(source)
        assert distance(reply.logprobs, logprobs(model, source, reply.tokens)) < TOLERANCE


@needs_gpu
def test_on_a_gpu_bf16_is_as_close_as_in_pytorch(wick, tmp_path):
    """f16 is not chosen, even for weights that are stored in it."""
    model, source = write_t5(tmp_path, FLAN, torch.float16), random_prompt(700)
    assert wick.json("bench", "-m", tmp_path, "--new-tokens", 4)["dtype"] == "bf16"
    reply = generate(wick, tmp_path, source, "--device", "cuda", count=140)
    expected = logprobs(model, source, reply["tokens"])
    theirs = logprobs(model.bfloat16(), source, reply["tokens"])
    assert distance(reply["logprobs"], expected) < 2 * distance(theirs, expected)


def test_the_old_forms_of_the_weights_are_read(wick, flan, tmp_path):
    def as_pickled(tensors):
        table = tensors.pop("shared.weight")
        unused = "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"
        tables = {f"{side}.embed_tokens.weight": table.clone() for side in ("encoder", "decoder")}
        return {**tensors, **tables, unused: torch.ones(32, 2)}

    folder, source = shutil.copytree(flan[0], tmp_path / "model"), random_prompt(9)
    change_weights(folder, as_pickled)
    reply = generate(wick, folder, source, *F32, count=4)
    assert distance(reply["logprobs"], logprobs(flan[1], source, reply["tokens"])) < TOLERANCE


def test_generation_config_is_followed(wick, flan, tmp_path):
    """Its rules see the decoder's tokens, and not the source."""
    folder, source = shutil.copytree(flan[0], tmp_path / "model"), random_prompt(100)
    settings = {"decoder_start_token_id": 5, "repetition_penalty": 1.5, "no_repeat_ngram_size": 2}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    expected = flan[1].generate(
        torch.tensor([source]), max_new_tokens=20, eos_token_id=None, **settings
    )
    reply = generate(wick, folder, source, *F32, count=20, temperature=0)
    assert reply["tokens"] == expected[0, 1:].tolist()


def test_quantized_weights_cost_what_their_rounding_does(wick, flan):
    """The CPU rounds each product's other side to 8 bits too."""
    source, rounded = random_prompt(40), copy.deepcopy(flan[1])
    for name, weight in rounded.named_parameters():
        if weight.dim() == 2 and "attention_bias" not in name:
            blocks = weight.view(-1, 32)
            unit = blocks.abs().amax(1, keepdim=True) / 127
            blocks.copy_((blocks / unit).round() * unit)
    reply = generate(wick, flan[0], source, "--device", "cpu", "--quant", "q8_0")
    expected, theirs = (logprobs(model, source, reply["tokens"]) for model in (flan[1], rounded))
    assert (
        TOLERANCE < distance(reply["logprobs"], expected, 0.9) < 3 * distance(theirs, expected, 0.9)
    )


def test_bench_and_precompile_take_a_config(wick, flan, tmp_path, fake_nvrtc):
    config = shutil.copy(flan[0] / "config.json", tmp_path)
    sizes = ("--prompt-tokens", 70, "--new-tokens", 3, "--batch", 2, "--repeats", 1)
    assert wick.json("bench", "-m", config, "--device", "cpu", *sizes)["decode_tokens_per_s"] > 0
    cache = {"WICK_CACHE_DIR": str(tmp_path / "cache")}
    assert wick.json("precompile", "--arch", "sm_90", "-m", config, env=cache)["compiled"] > 10


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"architectures": ["T5EncoderModel"]}, "T5ForConditionalGeneration"),
        ({"feed_forward_proj": "gated-mish"}, '"gated-mish"'),
        ({"relative_attention_max_distance": 16}, "relative_attention_max_distance"),
        ({"num_decoder_layers": 1}, "decoder.block.1."),
        ({"model_type": "umt5"}, '"umt5"'),
    ],
)
def test_a_config_that_cannot_run_is_refused_by_name(wick, flan, tmp_path, changes, message):
    folder = shutil.copytree(flan[0], tmp_path / "model")
    change_config(folder, changes)
    assert message in wick.error("generate", "-m", folder, "--prompt-ids", "3,1")


def test_what_cannot_work_is_refused_by_name(wick, flan, tmp_path):
    folder, text = flan[0], tmp_path / "text.txt"
    text.write_text("words")
    assert "out of range" in wick.error("generate", "-m", folder, "--prompt-ids", VOCABULARY)
    assert "encoder-decoder" in wick.error("perplexity", "-m", folder, "-f", text)
    assert "encoder-decoder" in wick.error("embed", "-m", folder, "-p", "a", "--pooling", "mean")
    output = tmp_path / "model.gguf"
    assert "--quant" in wick.error("quantize", "-m", folder, "--type", "q8_0", "-o", output)
    with pytest.raises(package.Error, match="encoder-decoder"):
        package.LanguageModel(folder)
    ids = ",".join(["3"] * 4097)
    assert "reads at most 4096" in wick.error("generate", "-m", folder, "--prompt-ids", ids)


def test_t5_small_serves_the_replies_of_transformers():
    from serving import serve  # It needs packages that a machine for the GPU tests may lack.

    try:
        folder = snapshot_download(
            "google-t5/t5-small", allow_patterns=["*.json", "model.safetensors"]
        )
    except OSError as error:
        pytest.skip(f"t5-small cannot be downloaded: {error}")
    prompts = [
        "translate English to German: The house is wonderful.",
        "translate English to French: Where is the library? It closes at 5.",
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(prompts, return_tensors="pt", padding=True)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    expected = model.generate(**inputs, max_new_tokens=30)[:, 1:]

    with serve(folder, "--device", "cpu") as server:
        body = {"prompt": prompts, "max_tokens": 30, "temperature": 0}
        reply = server.post("/v1/completions", body).json()
        texts = [choice["text"] for choice in reply["choices"]]
        assert texts == tokenizer.batch_decode(expected, skip_special_tokens=True)
        assert reply["usage"]["prompt_tokens"] == inputs.attention_mask.sum()
        assert reply["usage"]["completion_tokens"] == (expected != tokenizer.pad_token_id).sum()
        assert server.metric("wick_prompt_tokens_total") == reply["usage"]["prompt_tokens"]

        error = server.post("/v1/completions", {"prompt": "a " * 5000}).json()["error"]
        assert error["code"] == "context_length_exceeded" and "4096" in error["message"]
        chat = server.post("/v1/chat/completions", {"messages": [{"role": "user", "content": "a"}]})
        assert chat.status == 400 and "chat template" in chat.json()["error"]["message"]
