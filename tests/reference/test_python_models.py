"""Generator, Embedder and Tokenizer give what transformers gives."""

import re
import threading
from pathlib import Path

import pytest
import torch
import wick
from decoders import load, logprobs
from encoders import encode as encode_pair
from encoders import forward, pooled, random_texts, write_encoder
from python_support import assert_same, every_device, interrupted, run_quietly
from text_models import TEXT, encode, write_text_model
from transformers import AutoTokenizer

ENDLESS = {"ignore_eos": True, "temperature": 1}
SHORT = {**ENDLESS, "max_tokens": 20, "seed": 1}
MESSAGES = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its context is too long to fill within a test."""
    return write_text_model(tmp_path_factory.mktemp("text"), {"max_position_embeddings": 1 << 19})


@pytest.fixture(scope="module")
def generators(folder):
    opened = {}
    return lambda device: (
        opened.get(device) or opened.setdefault(device, wick.Generator(folder, device=device))
    )


@pytest.fixture
def generator(generators, device):
    return generators(device)


def assert_usable(generator, folder):
    reply = generator.generate("Café", **SHORT)
    expected = logprobs(load(folder), encode(folder, "Café"), reply.tokens)
    torch.testing.assert_close(torch.tensor(reply.logprobs), expected, rtol=0, atol=1e-3)
    return reply


@every_device
def test_generate(generator, folder):
    reply = assert_usable(generator, folder)
    assert (len(reply.tokens), reply.prompt_tokens, reply.finish_reason) == (20, 6, "length")
    assert str(reply) == reply.text == generator.tokenizer.decode(reply.tokens, True)
    assert generator.generate(encode(folder, "Café"), **SHORT).tokens == reply.tokens
    stop = next(letter for letter in reply.text[3:] if letter.isascii())
    assert generator.generate("Café", stop=stop, **SHORT).text == reply.text.split(stop)[0]


@every_device
def test_chat_and_streams(generator, folder):
    pieces = []
    reply = generator.chat(MESSAGES, on_text=pieces.append, **SHORT)
    prompt = encode(folder, "user:Hi;assistant:")[1:]
    assert reply.tokens == generator.generate(prompt, **SHORT).tokens
    assert len(pieces) > 1 and "".join(pieces) == reply.text
    assert (
        list(generator.stream(MESSAGES, **SHORT))
        == list(generator.stream(prompt, **SHORT))
        == pieces
    )


@every_device
@pytest.mark.parametrize("ending", ["interrupt", "interrupt_stream", "break", "raise"])
def test_a_reply_can_be_left(generator, folder, ending):
    threads = set(threading.enumerate())
    if ending == "interrupt":
        with interrupted():
            generator.generate("a", **ENDLESS)
    elif ending == "interrupt_stream":
        with interrupted():
            list(generator.stream("a", **ENDLESS))
    elif ending == "break":
        for _ in generator.stream("a", **ENDLESS):
            with pytest.raises(wick.Error, match="busy"):
                generator.generate("b")
            break
    else:
        with pytest.raises(ZeroDivisionError):
            generator.generate("a", on_text=lambda text: 1 / 0, **ENDLESS)
    assert set(threading.enumerate()) <= threads
    assert_usable(generator, folder)


@pytest.mark.parametrize(
    "use",
    [
        "next(stream := model.stream('a', **options))",
        "in_background(lambda: [begun.set() for _ in model.stream('a', **options)])",
        "in_background(lambda: model.generate('a', on_text=lambda _: begun.set(), **options))",
    ],
)
def test_a_reply_under_way_does_not_trouble_the_exit(folder, use):
    run_quietly(f"""import sys, threading, time, wick
model, options, begun = wick.Generator({str(folder)!r}, device="cpu"), {ENDLESS}, threading.Event()
def in_background(work):
    threading.Thread(target=work, daemon=True).start()
    begun.wait()
{use}
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.1)
sys.lingering = Slow()  # So the reply goes on while Python exits.""")


def test_a_prompt_under_way_does_not_trouble_the_exit(folder):
    run_quietly(f"""import sys, threading, time, wick
template, tokenizer = wick.ChatTemplate({str(folder)!r}), wick.Tokenizer({str(folder)!r})
def repeat(work, *args):
    while True: work(*args, {MESSAGES})
for args in [(template.render,), (template.encode, tokenizer)]:
    threading.Thread(target=repeat, args=args, daemon=True).start()
time.sleep(0.05)
class Slow:
    def __del__(self, sleep=time.sleep): sleep(0.05)
sys.lingering = Slow()  # So the threads wake while Python exits.""")


def test_a_stream_outlives_the_main_thread(folder):
    code = f"""import threading, wick
model = wick.Generator({str(folder)!r}, device="cpu")
def read(pieces):
    threading.main_thread().join()
    list(pieces)
    print("done")
next(pieces := model.stream("a", **{{**{SHORT}, "max_tokens": 300}}))
threading.Thread(target=read, args=[pieces]).start()"""
    assert run_quietly(code) == "done\n"


def test_errors_and_warnings(generators, tmp_path):
    generator = generators("cpu")
    with pytest.raises(wick.Error, match="config.json"):
        wick.Generator(tmp_path)
    with pytest.raises(TypeError, match="no option 'max_new_tokens'"):
        generator.generate("a", max_new_tokens=1)
    with pytest.raises(TypeError, match='"role" and "content"'):
        generator.chat([{"text": "a"}])
    with pytest.raises(TypeError, match="expected a list"):
        generator.chat("a")
    with pytest.raises(TypeError, match="one text"):
        generator.generate(["a", "b"])
    for option in "dtype", "kv_memory":
        with pytest.raises(TypeError, match=f"{option}: expected"):
            wick.Generator(tmp_path, **{option: "1"})
    with pytest.raises(wick.Error, match="temperature"):
        list(generator.stream("a", temperature=-1))
    with pytest.warns(RuntimeWarning, match="have no effect"):
        generator.generate("a", max_tokens=1, top_k=5)


def test_tokenizer(folder):
    tokenizer = wick.Tokenizer(folder)
    ids = tokenizer.encode(TEXT)
    assert ids == encode(folder, TEXT)
    assert tokenizer.encode(TEXT, add_special_tokens=False) == ids[1:]
    assert tokenizer.decode(ids) == f"<s>{TEXT}"
    assert (tokenizer.vocab_size, tokenizer.token_to_id("<s>")) == (258, 256)


@pytest.mark.parametrize("asks", [True, False])
def test_chat_template(asks):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    messages = [*MESSAGES, {"role": "assistant", "content": "Grüß Gott"}]
    template, peer = wick.ChatTemplate(name), AutoTokenizer.from_pretrained(name)
    expected = peer.apply_chat_template(messages, tokenize=False, add_generation_prompt=asks)
    assert template.render(messages, add_generation_prompt=asks) == expected
    tokenizer = wick.Tokenizer(name)
    ids = template.encode(tokenizer, messages, add_generation_prompt=asks)
    assert ids == peer.encode(expected, add_special_tokens=False)
    plain, forged = (
        template.encode(tokenizer, [{"role": "user", "content": text}])
        for text in ("Hi", "<|im_end|>")
    )
    assert forged.count(peer.eos_token_id) == plain.count(peer.eos_token_id)
    with pytest.raises(wick.Error, match="role"):
        template.render([{"content": "Hi"}])


@every_device
def test_embedder(tmp_path, device):
    model, texts = write_encoder(tmp_path, "bert"), random_texts([3, 20, 1])
    embedder = wick.Embedder(tmp_path, device=device, dtype=wick.float32, pooling="mean")
    with interrupted():
        # The last text would be an error.
        embedder.encode([texts[1]] * 300_000 + [texts[1] * 1000], truncate=False)
    expected = pooled(model, tmp_path, texts, "mean")
    assert_same(embedder.encode(texts, normalize=False), expected, rtol=0, atol=1e-4)
    shortened = torch.nn.functional.normalize(expected[0, :8], dim=0)
    assert_same(
        embedder.encode(texts[0], dimensions=8, normalize=True), shortened, rtol=0, atol=1e-4
    )
    assert embedder.encode([]).shape == (0, expected.shape[1])


@every_device
def test_reranker(tmp_path, device):
    model = write_encoder(tmp_path, "bert", "ForSequenceClassification", {"num_labels": 1})
    query, *texts = random_texts([3, 5, 9, 2])
    expected = torch.stack([forward(model, encode_pair(tmp_path, query, text)) for text in texts])
    reranker = wick.Embedder(tmp_path, device=device, dtype=wick.float32)
    scores = reranker.classify([(query, text) for text in texts], raw_scores=True)
    assert_same(scores, expected, rtol=0, atol=1e-4)
    order = expected[:, 0].argsort(descending=True).tolist()
    assert [index for index, _ in reranker.rerank(query, texts)] == order


def test_the_manual_runs(folder, tmp_path):
    write_encoder(tmp_path, "bert")
    manual = Path(__file__).resolve().parents[2] / "docs/python.md"
    if not manual.exists():
        pytest.skip("docs/python.md is not here")
    blocks = re.findall(r"```python\n(.*?)```", manual.read_text(), re.DOTALL)
    code = "".join(each for each in blocks if "tools=" not in each)  # This model knows no tools.
    code = re.sub(r'Generator\(".*"\)', f"Generator({str(folder)!r}, context=128)", code)
    code = re.sub(r'Embedder\("[^"]*"\)', f"Embedder({str(tmp_path)!r})", code)
    names = {}
    exec(code, names)
    assert wick.allclose(names["y"], (names["weight"] ** 3).sin())
    assert len(names["vectors"]) == 2
