"""Models that are written in Python: their layers, their state, their mistakes and their lives."""

import gc
import json
import math
import threading
import traceback
import weakref

import decoders
import pytest
import torch
import wick
from families import ARCHITECTURES
from learning import assert_close, code_blocks, on_every_device, to_torch, to_wick
from python_support import needs_gpu, run_quietly
from safetensors.torch import load_file, save_file
from serving import Server
from text_models import write_text_model
from wick import fast, nn

WIDTH, VOCABULARY = 32, 258
GREEDY = {"temperature": 0, "ignore_eos": True}
BIGRAM = code_blocks("custom-models.md", "python")[0].rsplit("\n\n\n", 1)[0]
documented = {}
exec(BIGRAM, documented)
exec(next(b for b in code_blocks("custom-models.md", "python") if "class Decay" in b), documented)
Bigram, Decay = documented["Bigram"], documented["Decay"]


def write_folder(folder, **shapes):
    """A checkpoint with a tokenizer, an embedding and these tensors."""
    write_text_model(folder, {"hidden_size": WIDTH, "max_position_embeddings": 256})
    shapes["embed.weight"] = VOCABULARY, WIDTH
    tensors = {name: torch.randn(shape) / 2 for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("bigram"))


def load(folder, device="cpu", **methods):
    return wick.Generator(folder, family=type("Mine", (Bigram,), methods), device=device)


def check_replies(model, logits_of):
    """`logits_of` is the reference, from ids to [tokens, vocabulary]."""
    prompts = [decoders.random_prompt(length) for length in (1, 5, 70)]
    replies = model.generate_batch(prompts, max_tokens=6, temperature=1, seed=0, ignore_eos=True)
    for prompt, reply in zip(prompts, replies, strict=True):
        logits = logits_of(torch.tensor(prompt + reply.tokens[:-1]))[-6:]
        expected = logits.log_softmax(-1)[range(6), reply.tokens]
        assert decoders.distance(reply.logprobs, expected) < 1e-3


# State.


@on_every_device
def test_recurrent_state_follows_each_sequence(device, tmp_path):
    class Recurrent(Bigram):
        def __init__(self, config, w):
            super().__init__(config, w)
            self.decay = Decay(w, WIDTH)

        def forward(self, batch):
            return self.decay(self.embedding(batch.ids), batch)

    stored = load_file(write_folder(tmp_path, rate=(WIDTH,)) / "model.safetensors")

    def reference(ids):
        states = [torch.zeros(WIDTH)]
        for x in stored["embed.weight"][ids]:
            states.append(states[-1] * stored["rate"].sigmoid() + x)
        return torch.stack(states[1:]) @ stored["embed.weight"].T

    check_replies(wick.Generator(tmp_path, family=Recurrent, device=device), reference)


@on_every_device
def test_attention_of_ones_own_reads_its_pages(device, folder):
    class Attending(Bigram):
        def __init__(self, config, w):
            super().__init__(config, w)
            self.pages = w.pages([1, WIDTH])

        def forward(self, batch):
            x = self.embedding(batch.ids).unsqueeze(1)
            self.pages.write(batch, x)
            cache, paging = self.pages.data(batch), self.pages.paging(batch)
            where = {"key_lengths": paging.lengths, "block_table": paging.block_table}
            packed = {"query_offsets": batch.query_offsets, "max_queries": batch.max_queries}
            return wick.attention(x, cache, cache, causal=True, **where, **packed).flatten(1)

    table = load_file(folder / "model.safetensors")["embed.weight"]

    def reference(ids):
        x = table[ids][None]
        attended = torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True)
        return attended[0] @ table.T

    check_replies(wick.Generator(folder, family=Attending, device=device), reference)


@on_every_device
def test_a_decoder_attends_to_what_it_has_encoded(device):
    class Translator(wick.Model):
        def __init__(self, w):
            super().__init__(context=64, source=wick.Model.Source("text", 16))
            self.embedding = nn.Embedding(w / "embed", 10, WIDTH)
            self.cross = nn.CrossAttention(w, 1, 1, WIDTH)
            self.kv = nn.Linear(w, WIDTH, {"k": self.cross.keys, "v": self.cross.keys})

        def encode(self, media, batch):
            return self.embedding(batch.ids)

        def forward(self, batch):
            return self.cross(self.embedding(batch.ids), self.kv, batch)

        def logits(self, hidden):
            return hidden

    torch.manual_seed(0)
    table, k, v = torch.randn(10, WIDTH), *torch.randn(2, WIDTH, WIDTH) / 6
    stored = {"embed.weight": table, "k.weight": k, "v.weight": v}
    weights = wick.Weights({name: to_wick(x) for name, x in stored.items()}, device=device)
    model, source = Translator(weights), [3, 1, 4, 1, 5]
    batch, sources = wick.Batch.pack([[2, 7]], device), wick.Batch.pack([source], device)
    batch.source, batch.source_offsets = model.encode([], sources), sources.query_offsets
    scores = table[[2, 7]] @ (table[source] @ k.T).T / math.sqrt(WIDTH)
    expected = scores.softmax(-1) @ table[source] @ v.T
    assert_close(model.forward(batch), expected, atol=1e-4, rtol=1e-4)
    # The engine takes it too.
    assert wick.Generator.from_weights(Translator, weights).context == 64


def test_a_model_that_was_just_trained_generates():
    config = wick.Config.parse('{"vocab_size": 5, "hidden_size": 8, "max_position_embeddings": 9}')
    weights = wick.Weights.random(trainable=True)
    table = Bigram(config, weights).embedding.weight
    table.detach().copy_(wick.eye(8)[:5])
    model = wick.Generator.from_weights(lambda w: Bigram(config, w), weights, end_tokens=[4])
    assert model.generate([3], max_tokens=3, temperature=0).tokens == [3, 3, 3]
    assert model.generate([4], max_tokens=3, temperature=0).finish_reason == "stop"


# Mistakes.


def declaring(declare):
    def init(self, config, w):
        Bigram.__init__(self, config, w)
        declare(w)

    return {"__init__": init}


def after_embedding(change):
    return {"forward": lambda self, batch: change(self.embedding(batch.ids))}


READS = "reads a tensor's values on the host within a step"
MISTAKES = {
    "item": (after_embedding(lambda x: x * x.max().item()), READS),
    "branch": (after_embedding(lambda x: x if x.sum() > 0 else -x), READS),
    "list": (after_embedding(lambda x: x.tolist()), READS),
    "mask": (after_embedding(lambda x: x[x[:, 0] > 0]), READS),
    "upload": (
        after_embedding(lambda x: x * wick.tensor([1.0, 2.0], device=x.device)[0]),
        "makes a tensor from values on the host within a step",
    ),
    "rows": (after_embedding(lambda x: x[:1]), r"forward must return floats of shape \[256, width"),
    "rank": ({"logits": lambda self, x: x[None]}, r"logits must return .* f32 \[1, 256, 32\]"),
    "head": ({"logits": lambda self, x: x}, r"as vocab_size says, but returns \[rows, 32\]"),
    "device": (after_embedding(lambda x: wick.zeros(x.shape)), "returns one on cpu"),
    "empty state": (declaring(lambda w: w.state([4, 0])), r"state: the shape must .* \[4, 0\]"),
    "huge state": (declaring(lambda w: w.state([2**20] * 2)), "state: the shape must have 1 to"),
    "blocks": (declaring(lambda w: w.pages([32], dtype=wick.dtype.q8_0)), "must not be quantized"),
    "window": (declaring(lambda w: (w / "a").pages([4], window=-1)), "a.pages: the window must"),
    "span": (declaring(lambda w: w.pages([4], over="media")), 'over must be "tokens" or "source"'),
    "tensor": (declaring(lambda w: nn.RMSNorm(w / "norm", 4, 0.1)), "no tensor .norm.weight"),
    "activation": (declaring(lambda w: nn.Mlp(w, 4, 4, "tanh")), "activation must be one of relu"),
}


@pytest.mark.parametrize(("methods", "message"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(methods, message, folder):
    with pytest.raises(wick.Error, match=message):
        load(folder, **methods)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("Bigram", "family must be a subclass of wick.Model, but is an instance of str"),
        (lambda config, w: nn.Identity(), "family must make a wick.Model, but makes a Identity"),
        (type("Mine", (Bigram,), {"__init__": lambda *_: None}), r"must call super\(\).__init__"),
        (type("Mine", (wick.Model,), {"forward": None}), "abstract class Mine .*logits"),
        (
            type("Mine", (Bigram,), after_embedding(lambda x: (x, None))),
            "forward must return a wick.Tensor, but returns tuple",
        ),
    ],
)
def test_what_is_no_model_is_a_type_error(family, message, folder):
    with pytest.raises(TypeError, match=message):
        wick.Generator(folder, family=family, device="cpu")


def test_no_other_library_is_given_the_dry_runs_memory(folder):
    with pytest.raises(BufferError, match="dry-run"):
        load(folder, **after_embedding(torch.from_dlpack))


class Fault(Exception):
    pass


def faulty(folder, faults):
    """A generator whose forward raises what is put into the list."""

    def forward(self, batch):
        if faults:
            raise faults.pop()
        return self.embedding(batch.ids)

    return load(folder, forward=forward)


def test_an_exception_reaches_the_caller_as_it_is(folder):
    faults = []
    model = faulty(folder, faults)
    expected = model.generate([1, 2], max_tokens=3, **GREEDY).tokens
    calls = (
        lambda: faulty(folder, faults),
        lambda: model.generate([1, 2]),
        lambda: model.generate_batch([[1], [2]]),
        lambda: list(model.stream("Hi")),
    )
    for fault in (Fault, KeyboardInterrupt):
        for call in calls:
            faults.append(thrown := fault("now"))
            with pytest.raises(fault) as caught:
                call()
            assert caught.value is thrown
            assert traceback.extract_tb(caught.tb)[-1].line == "raise faults.pop()"
    assert model.generate([1, 2], max_tokens=3, **GREEDY).tokens == expected


@pytest.mark.filterwarnings("ignore:a step failed")
def test_a_server_outlives_an_exception(folder):
    faults = []
    with wick.Server(faulty(folder, faults), port=0) as running:
        server, request = Server(None, running.url, None), {"prompt": "Hi", "max_tokens": 2}
        faults.append(Fault("now"))
        failed = server.post("/v1/completions", request)
        assert failed.status == 500
        assert "Fault: now (test_python_custom_models.py:" in failed.json()["error"]["message"]
        assert server.post("/v1/completions", request).status == 200


# Lifetimes and threads.


def test_what_is_kept_past_its_step_is_refused(folder):
    kept = []

    def forward(self, batch):
        kept.append((batch, batch.kind, self.embedding(batch.ids)))
        return kept[-1][-1]

    load(folder, forward=forward).generate([1], max_tokens=3, **GREEDY)
    gc.collect()
    assert {kind for _, kind, _ in kept} == {"prefill", "decode", "verify"}
    state = wick.Weights.random().state([2])
    for batch, _, _ in kept:
        with pytest.raises(wick.Error, match="Batch was kept past its step"):
            state.read(batch)
    with pytest.raises(wick.Error, match="dry run was used after it"):
        kept[0][-1] + 1
    assert kept[-1][-1].isfinite().all()


def test_each_model_is_freed(folder):
    alive, devices = weakref.WeakSet(), []

    def make(config, w):
        devices.append(w.device.type)
        alive.add(model := Bigram(config, w))
        return model

    generator = wick.Generator(folder, family=make, device="cpu")
    assert (devices[0], devices[-1], len(alive)) == ("dry-run", "cpu", 1)
    del generator
    assert not alive


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=reply, daemon=True).start()",
        "server = wick.Server(model, port=0)\n"
        "threading.Thread(target=request, args=[server.url], daemon=True).start()",
    ],
    ids=["thread", "server"],
)
def test_python_exits_while_a_model_runs(start, folder):
    program = f"""{BIGRAM}
import contextlib, http.client, threading, time
running = threading.Event()
class Slow(Bigram):
    def forward(self, batch):
        if threading.current_thread() is not threading.main_thread():
            running.set()
            time.sleep(0.002)
        return super().forward(batch)
def reply():
    while True:
        model.generate("Hi", ignore_eos=True)
def request(url):
    with contextlib.suppress(OSError, http.client.HTTPException):
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        body = '{{"prompt": "Hi", "max_tokens": 200, "ignore_eos": true}}'
        connection.request("POST", "/v1/completions", body, {{"Content-Type": "application/json"}})
        connection.getresponse()
model = wick.Generator({str(folder)!r}, family=Slow, device="cpu")
{start}
print(running.wait(60))
"""
    assert run_quietly(program) == "True\n"


@needs_gpu
def test_a_thread_that_holds_the_gil_cannot_block_a_capture(folder):
    x, done = wick.ones(4, device="cuda"), threading.Event()

    def copy_with_the_gil():
        while not done.is_set():
            x.__deepcopy__({})

    other = threading.Thread(target=copy_with_the_gil)
    other.start()
    try:
        assert len(load(folder, "cuda").generate([1], max_tokens=3, **GREEDY).tokens) == 3
    finally:
        done.set()
        other.join()


# Layers, Weights and Config.


def stored_tensors(**shapes):
    torch.manual_seed(0)
    stored = {name.replace("_", "."): torch.randn(shape) for name, shape in shapes.items()}
    return stored, {name: to_wick(x) for name, x in stored.items()}


@on_every_device
@pytest.mark.parametrize("loaded", [False, True])
def test_a_linear_takes_its_stages(loaded, device):
    stored, tensors = stored_tensors(n_weight=8, n_bias=8, l_weight=(6, 8), l_bias=6)
    if loaded:
        w = wick.Weights(tensors, device=device)
        layers = nn.ModuleDict({"n": nn.LayerNorm(w / "n", 8), "l": nn.Linear(w / "l", 8, 6)})
    else:
        layers = nn.ModuleDict({"n": nn.LayerNorm(8), "l": nn.Linear(8, 6)}).to(device)
        layers.load_state_dict(tensors)
    assert layers.state_dict().keys() == stored.keys()
    x, residual = torch.randn(5, 8), torch.randn(5, 6)
    normal = torch.layer_norm(x, [8], stored["n.weight"], stored["n.bias"])
    expected = (normal @ stored["l.weight"].T + stored["l.bias"]).relu() + residual
    ours = to_wick(x, device)
    stages = {"activation": "relu", "residual": to_wick(residual, device)}
    close = {"atol": 1e-4, "rtol": 1e-4}
    assert_close(layers.l(ours, norm=layers.n, **stages), expected, **close)
    assert_close(layers.n(ours, residual=ours), normal + x, **close)


def test_one_part_of_a_linear_gates_the_other():
    stored, tensors = stored_tensors(gate_weight=(3, 8), up_weight=(3, 8))
    layer, x = nn.Linear(wick.Weights(tensors), 8, {"gate": 3, "up": 3}), torch.randn(5, 8)
    expected = (x @ stored["gate.weight"].T).relu() * (x @ stored["up.weight"].T)
    assert_close(layer(to_wick(x), activation="relu", gated=True), expected)


def test_trainable_layers_are_modules_over_the_weights_own_tensors():
    w = wick.Weights.random(trainable=True)
    qk = nn.Linear(w / "a", 4, {"q": 4, "k": 2})
    block = nn.ModuleDict({"a": qk, "mlp": nn.Mlp(w / "mlp", 4, 8), "n": nn.RMSNorm(w / "n", 4, 0)})
    q, k = qk.split(qk(block.mlp(wick.ones(3, 4), norm=block.n)))
    assert (q.shape, k.shape) == ((3, 4), (3, 2))
    (q.sum() + k.sum()).backward()
    theirs = dict(w.named_parameters())
    assert dict(block.named_parameters()).keys() == theirs.keys()
    for name, parameter in block.named_parameters():
        assert parameter.grad.data_ptr() == theirs[name].grad.data_ptr()


def test_a_loaded_layer_refuses_a_change_that_it_would_ignore():
    layer = nn.Linear(wick.Weights.random(), 4, 4)
    assert layer.eval().to("cpu") is layer
    for change in (layer.half, lambda: setattr(layer, "bias", nn.Parameter(wick.ones(4)))):
        with pytest.raises(wick.Error, match="came from Weights, and cannot be replaced"):
            change()


def test_stored_tensors_are_adapted_as_they_load():
    stored, tensors = stored_tensors(fused=(4, 6), gain=4)

    def edit(found):
        matrix = found["fused"].transposed().narrow(0, 2, 3)
        return {"l.weight": matrix, "n": found["gain"].transformed(lambda x: x + 1)}

    w = wick.Weights(tensors).adapted(edit)
    assert "n" in w and "gain" not in w
    assert_close(nn.Linear(w / "l", 4, 3).weight, stored["fused"].T[2:5])
    assert_close(w.tensor("n", [4]), stored["gain"] + 1)
    with pytest.raises(TypeError, match="returns a NoneType"):
        w.adapted(lambda found: None)


def test_a_config_names_what_is_wrong_with_it():
    config = wick.Config.parse(json.dumps({"n": 3, "act": "gelu_new", "inner": {"x": [0.5, 2]}}))
    assert (config.integer("n"), config.integer("m", 0), "m" in config) == (3, 0, False)
    assert config.activation("act", "silu") == "gelu_tanh"
    assert config.object("inner").numbers("x") == [0.5, 2]
    with pytest.raises(wick.Error, match="n must be .*2.*3"):
        config.integer("n", max=2)
    with pytest.raises(wick.Error, match="m must be a number .* is missing"):
        config.number("m")


def test_a_rope_turns_as_it_is_scaled():
    rope = wick.Rope(100.0, scaling=wick.Rope.Linear(2.0))
    batch, x = wick.Batch.pack([[0] * 3]), torch.randn(3, 1, 4)
    rotation = nn.RotaryEmbedding(wick.Weights.random(), rope, 4)(batch)
    angles = torch.arange(3.0).view(3, 1, 1) * torch.tensor([1, 0.1]) / 2
    turned = torch.complex(x[..., :2], x[..., 2:]) * torch.exp(1j * angles)
    expected = torch.cat([turned.real, turned.imag], -1)
    assert_close(fast.rotate(to_wick(x), batch.positions, rotation), expected)

    keys, values = wick.zeros(2, 1, 4, 1, 4).unbind()
    cache, ours = fast.CacheWrite(keys, values, batch.positions), to_wick(x)
    assert_close(
        fast.rotate_and_cache(ours, ours, ours, batch.positions, rotation, cache), expected
    )
    assert_close(values[0, :3], x)
    last = {"key_lengths": wick.tensor([3]).int(), "block_table": wick.tensor([[0]]).int()}
    cache, new = cache._replace(rows=batch.positions[2:]), [ours[2:]] * 3
    attended = fast.decode_attention(*new, batch.positions[2:], rotation, cache, **last)
    assert_close(attended[0], (expected[2] @ expected[:, 0].T / 2).softmax(-1) @ x[:, 0])


def test_experts_are_routed_on_the_device():
    torch.manual_seed(0)
    x, logits, (gate, up, down) = torch.randn(5, 8), torch.randn(5, 4), torch.randn(3, 4, 8, 8) / 3
    routing = fast.route(to_wick(logits), 2, score="sigmoid", renormalize=False, scale=2.0)
    scores, chosen = logits.sigmoid().topk(2)
    assert to_torch(routing.experts).tolist() == chosen.tolist()
    assert_close(routing.weights, scores * 2)
    gates, ups = (torch.einsum("taoi,ti->tao", each[chosen], x) for each in (gate, up))
    assert_close(fast.grouped_linear(to_wick(x), to_wick(gate), routing.experts), gates)
    expected = torch.einsum("ta,taoi,tai->to", scores * 2, down[chosen], gates.relu() * ups)
    mixture = fast.Mixture(*map(to_wick, (gate, up, down)), "relu")
    assert_close(fast.mix_experts(to_wick(x), routing, mixture), expected)


def whole_batch(x):
    return wick.Batch.of(wick.zeros(x.shape[:2], dtype=wick.int64)), to_wick(x.flatten(0, 1))


@torch.no_grad()
def test_the_layers_of_hybrids_and_mixtures_are_transformers_own(tmp_path):
    def part(family, path):
        folder = decoders.write_model(tmp_path / family, ARCHITECTURES[family])
        module = decoders.load(folder).get_submodule(f"model.layers.{path}")
        tensors = {name: to_wick(tensor) for name, tensor in module.state_dict().items()}
        return module, wick.Weights(tensors)

    x = torch.randn(2, 9, 64, generator=torch.Generator().manual_seed(0))
    batch, packed = whole_batch(x)
    theirs, w = part("qwen3_5", "0.linear_attn")
    assert_close(nn.GatedDeltaNet(w, 64, 2, 6, 32, 32)(packed, batch), theirs(x).flatten(0, 1))
    theirs, w = part("nemotron_h", "0.mixer")
    assert_close(nn.Mamba2(w, 64, 8, 16, 2, 32)(packed, batch), theirs(x).flatten(0, 1))

    theirs, _ = part("deepseek_v3", "1.mlp")
    w = wick.Weights.open(tmp_path / "deepseek_v3/model.safetensors") / "model.layers.1.mlp"
    routing = {"score": "sigmoid", "groups": 3, "active_groups": 2, "group_scores": 2, "scale": 1.5}
    ours = nn.MixtureOfExperts(
        w, 64, 32, count=12, active=3, corrects_scores=True, shared_hidden=64, **routing
    )
    assert_close(ours(packed), theirs(x).flatten(0, 1))


def test_a_recurrence_is_rolled_back_to_any_token():
    x, weight = wick.randn(6, 5), wick.randn(3, 5)

    def ints(*values):
        return wick.tensor(values, dtype=wick.int32)

    states = wick.zeros(3, 2, 5)
    drafts = fast.Sequences(ints(0, 5), 5, states, ints(0), ints(-1, -1, 1, -1, 2))
    fast.causal_conv(x[:5], weight, drafts)
    resumed = fast.causal_conv(x[3:], weight, fast.Sequences(ints(0, 3), 3, states, ints(1)))
    padded = torch.nn.functional.pad(to_torch(x).T, (2, 0))
    expected = torch.nn.functional.conv1d(padded, to_torch(weight).T[:, None], groups=5).T
    assert_close(resumed, expected[3:])
