"""The tokenizer and chat template of a GGUF file: read from others' files, and written by wick."""

import functools
import itertools
import json
import shutil
import subprocess

import gguf
import pytest
from huggingface_hub import hf_hub_download
from test_tokenizer import (
    ALPHABET,
    LLAMA3_PATTERN,
    SMOLLM2,
    Pair,
    added,
    byte_level,
    gpt2_json,
    llama3_json,
    metaspace,
    random_texts,
    replace,
    split,
    stage,
)
from tokenizers import pre_tokenizers
from transformers import PreTrainedTokenizerFast

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hi,\n깰 "}]
GEMMA4_MARKERS = ["<|channel>", "<channel|>", "<|tool_response>", '<|"|>']
WHOLE = "tokenizer.huggingface.json"


def ask(wick, *requests):
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    driver = wick.binary.with_name("tokenizer_driver")
    output = subprocess.run([driver], input=lines, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in output.stdout.splitlines()]


def encode(wick, path, texts, key="bare_ids"):
    loaded, *replies = ask(wick, {"load": str(path)}, *({"text": text} for text in texts))
    assert "error" not in loaded, loaded
    return [reply[key] for reply in replies]


def render(wick, path, request):
    return wick.json("tokenize", "-m", path, "--messages", "-", stdin=json.dumps(request))


def published_cases(test_data, name):
    stem = test_data / f"gguf-vocab/ggml-vocab-{name}.gguf"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = stem.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) == 46
    return texts[:-1], [[int(word) for word in line.split()] for line in lines]


# Files that llama.cpp's converter made.


@pytest.mark.parametrize("name", ["bert-bge", "gpt-2", "llama-spm", "phi-3"])
def test_published_file(wick, test_data, name):
    texts, expected = published_cases(test_data, name)
    assert encode(wick, test_data / f"gguf-vocab/ggml-vocab-{name}.gguf", texts) == expected


@pytest.mark.parametrize(
    ("name", "original", "start"),
    [("bert-bge", "all-minilm-l6-v2", []), ("phi-3", "phi-3-mini", [1])],
)
def test_published_file_acts_like_its_original(wick, test_data, name, original, start):
    pair = Pair(wick, test_data / "tokenizers" / original / "tokenizer.json")
    path = test_data / f"gguf-vocab/ggml-vocab-{name}.gguf"
    texts = random_texts(300, ["<|user|>", "<|end|>", "<s>", "[SEP]"])
    expected = [start + pair.reference.encode(text).ids for text in texts]
    assert encode(wick, path, texts, "ids") == expected
    assert encode(wick, path, texts, "text") == [pair.decoded(ids)["text"] for ids in expected]


def test_published_chat(wick, test_data):
    path = test_data / "gguf-vocab/ggml-vocab-phi-3.gguf"
    reply = render(wick, path, [{"role": "user", "content": "Hello"}])
    assert reply["prompt"] == "<s><|user|>\nHello<|end|>\n<|assistant|>\n"
    assert reply["ids"] == [1, 32010, 15043, 32007, 32001]
    assert ask(wick, {"end_tokens": str(path)}) == [[32000, 32007]]


# Small files, written by the gguf package.

SMALL = {
    "ggml.model": "gpt2",
    "ggml.pre": "gpt-2",
    "ggml.tokens": ["a", "b", "ab", "<s>", "<t>", "[PAD5]", "<|im_end|>"],
    "ggml.token_type": [NORMAL, NORMAL, NORMAL, CONTROL, USER_DEFINED, UNUSED, CONTROL],
    "ggml.merges": ["a b"],
}
SPM = {"ggml.model": "llama", "ggml.add_space_prefix": False, "ggml.add_bos_token": False}


@pytest.fixture
def small(tmp_path):
    def write(changes):
        writer = gguf.GGUFWriter(tmp_path / "small.gguf", "llama")
        for key, value in (SMALL | changes).items():
            if value is not None:
                writer.add_key_value(f"tokenizer.{key}", value, gguf.GGUFValueType.get_type(value))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return tmp_path / "small.gguf"

    return write


def test_token_types(wick, small):
    requests = [{"load": str(small({}))}, {"text": "ab<s><t>a"}, {"ids": [2, 3, 4, 5]}]
    _, encoded, decoded = ask(wick, *requests)
    assert encoded["ids"] == [2, 3, 4, 0]
    assert (decoded["text"], decoded["plain_text"]) == ("ab<s><t>", "ab<t>")


@pytest.mark.parametrize("stored_as", [NORMAL, USER_DEFINED, UNUSED])
@pytest.mark.parametrize("token", ["<|im_end|>", "<end_of_turn>", "<|fim_prefix|>", "</s>"])
def test_a_known_control_token_is_one_however_it_is_stored(wick, small, token, stored_as):
    tokens = {"ggml.tokens": ["a", "b", "ab", token], "ggml.token_type": [NORMAL] * 3 + [stored_as]}
    path = small(tokens | {"ggml.eos_token_id": 3 if token == "</s>" else None})
    _, reply = ask(wick, {"load": str(path)}, {"text": f"a{token}b"})
    assert (reply["ids"], reply["plain_text"]) == ([0, 3, 1], "ab")


@pytest.mark.parametrize(
    ("scores", "expected"), [([-1.0, -2.0], [3, 2]), ([-2.0, 0.5], [0, 4]), ([0.0, -0.0], [3, 2])]
)
@pytest.mark.parametrize("repeats", [1, 200])
def test_the_highest_score_merges_first_and_then_the_leftmost(
    wick, small, scores, expected, repeats
):
    tokens = {"ggml.tokens": ["a", "b", "c", "ab", "bc", "cca"], "ggml.token_type": None}
    path = small(SPM | tokens | {"ggml.scores": [0.0] * 3 + scores + [0.0]})
    assert encode(wick, path, ["abc" * repeats]) == [expected * repeats]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("dbrx", [0, 1]), ("glm4", [2]), ("glm5", [2]), ("kimi-k2", [2]), ("smaug-bpe", [2])],
)
def test_a_word_that_no_merge_makes(wick, small, name, expected):
    tokens = {"ggml.tokens": ["a", "b", "ab", "aa"], "ggml.token_type": None}
    path = small(tokens | {"ggml.pre": name, "ggml.merges": ["a a"], "ggml.bos_token_id": 3})
    assert encode(wick, path, ["ab"], "ids") == [expected]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [6]),
        ({"ggml.eos_token_id": 3, "ggml.eot_token_id": 4, "ggml.eom_token_id": -1}, [3, 4, 6]),
        ({"ggml.eos_token_id": 7}, [6]),
        (SPM, [2, 6]),
        ({"ggml.token_type": None}, [6]),
        ({"ggml.tokens": [*"abc", "</s>", "<|file_sep|>", "<|fim_prefix|>", "d"]}, [3, 4]),
        ({"ggml.tokens": [*"abcd", "</s>", "e", "<|end|>"]}, [6]),
        ({"ggml.tokens": [*"abcd", "<|return|>", "<|call|>", "<|end|>"]}, [4, 5]),
        ({"ggml.tokens": [*"ab", "</s>", "<|turn>", "<|tool_response>", "c", "<turn|>"]}, [4, 6]),
        ({"ggml.model": "none", "ggml.tokens": None, "ggml.eos_token_id": 9}, [9]),
    ],
)
def test_end_tokens(wick, small, changes, expected):
    assert ask(wick, {"end_tokens": str(small(changes))}) == [expected]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ggml.pre": "superbpe"}, 'the pre-tokenizer "superbpe" is not supported'),
        ({"ggml.model": "rwkv"}, 'the tokenizer "rwkv" is not supported'),
        ({"ggml.model": "none"}, "has no tokenizer;"),
        ({"ggml.tokens": None}, '"tokenizer.ggml.tokens" is missing'),
        ({"ggml.tokens": [1, 2]}, "should hold strings"),
        ({"ggml.tokens": [b"\xff"]}, "is not UTF-8"),
        ({"ggml.token_type": [1]}, "1 entries for 7 tokens"),
        ({"ggml.merges": None}, '"tokenizer.ggml.merges" is missing'),
        ({"ggml.merges": ["ab"]}, "expected two tokens"),
        ({"ggml.merges": ["b a"]}, 'needs the token "ba"'),
        ({"ggml.add_bos_token": True, "ggml.bos_token_id": 7}, "bos_token_id names no token"),
        (SPM | {"ggml.scores": [0.0]}, "1 entries for 7 tokens"),
        (SPM | {"ggml.scores": [float("nan")] * 7}, "is not a number"),
    ],
)
def test_bad_file(wick, small, changes, message):
    error = wick.error("tokenize", "-m", small(changes), "-p", "ab")
    assert message in error
    assert error.count("small.gguf") == 1


def test_an_old_file_without_a_pre_tokenizer_warns(wick, small):
    result = wick.run("tokenize", "-m", small({"ggml.pre": None}), "-p", "ab")
    assert result.stdout == "2\n"
    assert "has no tokenizer.ggml.pre" in result.stderr


def test_files_beside_it_are_ignored(wick, small, tmp_path):
    (tmp_path / "tokenizer.json").write_text("broken")
    (tmp_path / "chat_template.jinja").write_text("b")
    error = wick.error("tokenize", "-m", small({}), "--messages", "-", stdin=json.dumps(CHAT))
    assert "has no chat template (tokenizer.chat_template)" in error
    path = small({"chat_template": "{{ bos_token }}a", "ggml.bos_token_id": 3})
    assert render(wick, path, CHAT)["ids"] == [3, 0]


@pytest.mark.parametrize("template", ["{{ bos_token }}{{ 'a' }}", "{{ 'a' }}"])
def test_a_chat_starts_with_one_start_token_if_the_file_adds_it(wick, small, template):
    path = small({"chat_template": template, "ggml.bos_token_id": 3, "ggml.add_bos_token": True})
    result = render(wick, path, CHAT)
    assert (result["ids"], result["prompt"]) == ([3, 0], "<s>a")


def test_a_template_that_is_only_a_name_is_refused(wick, small):
    path = small({"chat_template": "chatml"})
    error = wick.error("tokenize", "-m", path, "--messages", "-", stdin=json.dumps(CHAT))
    assert '"chatml" is no Jinja template' in error


# Files that wick writes.


def export(wick, folder, path, rows, end_tokens=(), architecture="llama"):
    settings = {"rows": rows, "end_tokens": end_tokens, "architecture": architecture}
    return ask(wick, {"export": str(folder), "to": str(path), **settings})[0]


def read_keys(path):
    fields = gguf.GGUFReader(path).fields
    return {key.removeprefix("tokenizer."): field.contents() for key, field in fields.items()}


def by_pattern(pattern):
    return stage("Sequence", pretokenizers=[split(pattern), byte_level(use_regex=False)])


def definition_of(name, folder):
    def stored(model):
        return json.loads((folder / model / "tokenizer.json").read_bytes())

    if name == "llama3":
        return llama3_json(folder / name)
    if name == "gpt-2":
        return gpt2_json(folder / "roberta-base/tokenizer.json")
    if name == "qwen2":
        words = by_pattern(LLAMA3_PATTERN.replace("{1,3}", ""))
        return stored("minimind") | {"normalizer": stage("NFC"), "pre_tokenizer": words}
    if name == "gemma":
        return stored("phi-3-mini") | {
            "added_tokens": [
                added("<s>", special=True),
                added("</s>", special=True),
                added("<start_of_turn>"),
            ],
            "normalizer": replace("▁", String=" "),
            "decoder": stage(
                "Sequence", decoders=[replace(" ", String="▁"), stage("ByteFallback")]
            ),
        }
    if name == "gemma4":
        start = [{"SpecialToken": {"id": "<s>", "type_id": 0}}]
        single = [*start, {"Sequence": {"id": "A", "type_id": 0}}]
        markers = {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}}
        tokens = ["<s>", "<|turn>", "<turn|>", *GEMMA4_MARKERS]
        return definition_of("gemma", folder) | {
            "added_tokens": [added(token, special=True) for token in tokens],
            "pre_tokenizer": stage(
                "Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False
            ),
            "post_processor": stage(
                "TemplateProcessing", single=single, pair=single, special_tokens=markers
            ),
        }
    if name == "mistral":
        return stored("phi-3-mini") | {
            "normalizer": None,
            "pre_tokenizer": metaspace("first", False),
        }
    if name == "smollm2":
        try:
            with open(hf_hub_download(SMOLLM2, "tokenizer.json"), "rb") as file:
                return json.load(file)
        except OSError as error:
            pytest.skip(f"{SMOLLM2} cannot be downloaded: {error}")
    return stored(name)


@pytest.fixture(scope="module")
def exported(wick, test_data, tmp_path_factory):
    """A Pair whose wick side is the GGUF file, and the warnings of the export."""

    @functools.cache
    def make(name):
        folder, stored = tmp_path_factory.mktemp(name), test_data / "tokenizers"
        (folder / "tokenizer.json").write_text(json.dumps(definition_of(name, stored)))
        if (stored / name / "tokenizer_config.json").exists():
            shutil.copy(stored / name / "tokenizer_config.json", folder)
        if name == "phi-3-mini":
            (folder / "config.json").write_text('{"model_type": "phi3"}')
        pair = Pair(wick, folder / "tokenizer.json")
        pair.path = folder / "model.gguf"
        rows = pair.reference.get_vocab_size() + 5
        reply = export(wick, folder, pair.path, rows, (), "phi3" if "phi" in name else "llama")
        assert "error" not in reply, reply
        return pair, reply["warnings"]

    return make


EXPRESSIBLE = ["all-minilm-l6-v2", "falcon", "gemma", "gemma4", "gpt-2", "llama3", "minimind"]
EXPRESSIBLE += ["phi-3-mini", "qwen2", "smollm2"]


@pytest.mark.parametrize("name", [*EXPRESSIBLE, "mistral", "roberta-base"])
def test_round_trip(exported, name):
    pair, warnings = exported(name)
    assert (WHOLE.encode() in pair.path.read_bytes()) == (name not in EXPRESSIBLE), warnings
    assert ["embedded whole" in warning for warning in warnings] == [True] * (
        name not in EXPRESSIBLE
    )
    tokens = [token.content for token in pair.reference.get_added_tokens_decoder().values()]
    pair.check_texts(random_texts(500, tokens))
    pair.check_random_ids(200)


@pytest.mark.parametrize(("name", "cases"), [("falcon", "falcon"), ("llama3", "llama-bpe")])
def test_published_cases_without_a_file(wick, test_data, exported, name, cases):
    texts, expected = published_cases(test_data, cases)
    assert encode(wick, exported(name)[0].path, texts) == expected


@pytest.mark.parametrize("name", ["minimind", "phi-3-mini"])
def test_chat_round_trip(wick, exported, name):
    path = exported(name)[0].path
    reference = PreTrainedTokenizerFast.from_pretrained(path.parent)
    prompt = reference.apply_chat_template(CHAT, tokenize=False, add_generation_prompt=True)
    reply = render(wick, path, CHAT)
    assert reply["prompt"] == prompt
    assert reply["ids"] == reference.encode(prompt, add_special_tokens=False)


def llama_cpp_ids(model, file):
    command = ["llama-tokenize", "-m", model, "-f", file, "--ids", "--no-escape"]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


@pytest.mark.skipif(not shutil.which("llama-tokenize"), reason="llama.cpp is not on the path")
@pytest.mark.parametrize("name", EXPRESSIBLE)
def test_llama_cpp_gives_the_same_ids(wick, test_data, exported, name, tmp_path):
    pair, _ = exported(name)
    tokens = [token.content for token in pair.reference.get_added_tokens_decoder().values()]
    texts, _ = published_cases(test_data, "gpt-2")
    text = "\n".join([*texts, *(f"a {token} b{token}c" for token in tokens)])
    (tmp_path / "text").write_bytes(text.encode())
    assert encode(wick, pair.path, [text], "ids") == [llama_cpp_ids(pair.path, tmp_path / "text")]


# One name of each pipeline that llama.cpp runs as it stands.
PRE_TOKENIZERS = ["bailingmoe", "command-r", "deepseek-coder", "deepseek-llm", "deepseek-v3"]
PRE_TOKENIZERS += ["falcon3", "glm4", "poro-chat", "seed-coder", "stablelm2"]
PRE_TOKENIZERS += ["trillion", "viking"]


@pytest.mark.skipif(not shutil.which("llama-tokenize"), reason="llama.cpp is not on the path")
@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_pre_tokenizers_cut_where_llama_cpp_does(wick, test_data, small, tmp_path, name):
    """Any two bytes of the text merge, unless a cut parts them."""
    text = "".join(published_cases(test_data, "gpt-2")[0]) + " Ωµ ა𐐀，。한글 (a|b) I'LL 12345 ;x  "
    spelled = pre_tokenizers.ByteLevel(False, use_regex=False).pre_tokenize_str(text)[0][0]
    pairs = sorted(set(itertools.pairwise(spelled)))
    tokens = {"ggml.tokens": ALPHABET + [a + b for a, b in pairs], "ggml.token_type": None}
    if name == "deepseek-llm":  # llama.cpp leaves it to the vocabulary to keep digits apart.
        pairs = [(a, b) for a, b in pairs if not (a + b).isdigit()]
    (tmp_path / "text").write_bytes(text.encode())
    for order in (pairs, pairs[::-1]):
        merges = {"ggml.merges": [f"{a} {b}" for a, b in order], "ggml.add_bos_token": False}
        path = small(tokens | merges | {"ggml.pre": name})
        assert encode(wick, path, [text]) == [llama_cpp_ids(path, tmp_path / "text")]


def small_bpe(tokens, merges=(), **options):
    vocab = {token: i for i, token in enumerate(tokens)}
    return stage("BPE", vocab=vocab, merges=merges, **options)


BYTE_LEVEL = {
    "added_tokens": [added("<s>", special=True), added("<t>"), added("<no row>")],
    "pre_tokenizer": byte_level(),
    "decoder": byte_level(),
    "model": small_bpe([*ALPHABET, "ab"], ["a b"]),
}
SENTENCE_PIECE = {
    "added_tokens": [added("▁▁")],
    "normalizer": replace("▁", String=" "),
    "decoder": stage("Sequence", decoders=[replace(" ", String="▁"), stage("ByteFallback")]),
    "model": small_bpe([*BYTES, *"ab▁", "ab", "▁▁"], ["▁ ▁", "a b"], byte_fallback=True),
}


@pytest.fixture
def convert(wick, tmp_path):
    def run(definition, rows=300, end_tokens=(), config=None):
        if definition:
            (tmp_path / "tokenizer.json").write_text(json.dumps(definition))
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(config or {}))
        return export(wick, tmp_path, tmp_path / "out.gguf", rows, end_tokens)

    return run


def test_written_keys(wick, convert, tmp_path):
    templates = {"default": "a", "tool_use": "b{{ eos_token }}"}
    config = {"eos_token": "<s>", "chat_template": templates}
    (warning,) = convert(BYTE_LEVEL, 259, [1, 257, 2, 3], config)["warnings"]
    assert "the id 3 is not among them" in warning
    keys = read_keys(tmp_path / "out.gguf")
    assert (keys["ggml.model"], keys["ggml.pre"], keys["ggml.merges"]) == ("gpt2", "gpt-2", ["a b"])
    assert keys["ggml.tokens"] == [*ALPHABET, "ab", "<s>", "<t>"]
    assert keys["ggml.token_type"] == [NORMAL] * 257 + [CONTROL, USER_DEFINED]
    assert [keys[f"ggml.{role}_token_id"] for role in ("eos", "eot", "eom")] == [257, 1, 2]
    assert (keys["chat_template"], keys["chat_templates"]) == ("a", ["tool_use"])
    request = {"messages": CHAT, "tools": [{"type": "function"}]}
    assert render(wick, tmp_path / "out.gguf", request)["prompt"] == "b<s>"


def test_written_sentence_piece(convert, tmp_path):
    assert 'text such as "a ▁▁ b"' in convert(SENTENCE_PIECE, 262)["warnings"][0]
    keys = read_keys(tmp_path / "out.gguf")
    assert (keys["ggml.model"], keys["ggml.add_space_prefix"]) == ("llama", False)
    assert keys["ggml.token_type"] == [BYTE] * 256 + [NORMAL] * 5 + [UNUSED]
    assert keys["ggml.scores"][260] > keys["ggml.scores"][259]


def test_written_gemma4(convert, tmp_path):
    tokens = [added(token, special=True) for token in ["<turn|>", *GEMMA4_MARKERS]]
    assert convert(SENTENCE_PIECE | {"added_tokens": tokens}, 266)["warnings"] == []
    keys = read_keys(tmp_path / "out.gguf")
    assert (keys["ggml.model"], keys["ggml.merges"]) == ("gemma4", ["▁ ▁", "a b"])
    assert keys["ggml.token_type"] == [BYTE] * 256 + [NORMAL] * 5 + [CONTROL] + [USER_DEFINED] * 4


def test_a_model_without_a_tokenizer_keeps_its_end_tokens(wick, convert, tmp_path):
    assert "has no tokenizer that" in convert(None, 10, [7, 2])["warnings"][0]
    assert ask(wick, {"end_tokens": str(tmp_path / "out.gguf")}) == [[2, 7]]


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (BYTE_LEVEL | {"normalizer": stage("Lowercase")}, 'this "Lowercase" here'),
        (BYTE_LEVEL | {"pre_tokenizer": by_pattern("a+")}, 'splitting by "a+"'),
        (BYTE_LEVEL | {"pre_tokenizer": byte_level(True)}, 'this "ByteLevel" here'),
        (BYTE_LEVEL | {"model": small_bpe(map(str, range(301)))}, "an embedding of 300 rows"),
        (SENTENCE_PIECE | {"model": small_bpe("ab")}, "without byte_fallback"),
        ({"model": stage("Unigram", vocab=[["a", 0]], unk_id=0)}, '"Unigram" model'),
    ],
)
def test_what_gguf_cannot_express_is_refused(convert, definition, message):
    error = convert(definition)["error"]
    assert message in error
    assert "tokenizer.json: " in error
