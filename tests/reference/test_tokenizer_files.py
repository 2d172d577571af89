"""A folder's tokenizer: its settings against AutoTokenizer, and each format against its maker."""

import base64
import functools
import io
import json
import shutil
from pathlib import Path

import pytest
import sentencepiece
import tiktoken
from test_gguf_tokenizer import ask, encode, export, published_cases, render
from test_tokenizer import LLAMA3_PATTERN, added, random_texts
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer

CORPUS = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8").splitlines()
CORPUS += ["Hello world, café 中文"] * 20
BERT_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
CLIP_TOKENS = ["<|startoftext|>", "<|endoftext|>"]
WHISPER_TOKENS = ["<|endoftext|>", "<|startoftranscript|>", "<|notimestamps|>"]
NEW = ["<new>", "<NEW>", "<|im_end|>", "<role>", "<x>"]
TEXTS = ["", "Hello World", " Café 中文 ", "a <new> b<NEW>c<role> <x>", "<s>Hello</s> the</s>a"]


def trained(model, trainer, pre_tokenizer, decoder, normalizer=None):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder = decoder
    tokenizer.train_from_iterator(CORPUS, trainer)
    return json.loads(tokenizer.to_str())


@functools.cache
def word_piece():
    specials = BERT_TOKENS + ROBERTA_TOKENS
    return trained(
        models.WordPiece(unk_token="[UNK]"),
        trainers.WordPieceTrainer(vocab_size=500, special_tokens=specials),
        pre_tokenizers.BertPreTokenizer(),
        decoders.WordPiece(),
        normalizers.BertNormalizer(lowercase=False),
    )


@functools.cache
def byte_pairs(suffix=""):
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    specials = list(dict.fromkeys(ROBERTA_TOKENS + CLIP_TOKENS + WHISPER_TOKENS))
    options = {"initial_alphabet": alphabet, "special_tokens": specials}
    return trained(
        models.BPE(),
        trainers.BpeTrainer(vocab_size=600, end_of_word_suffix=suffix, **options),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )


@functools.cache
def pieces(**options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=600,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def llama_pieces(**options):
    plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    return pieces(model_type="bpe", byte_fallback=True, **plain, **options)


def word_list(line_end="\n"):
    vocab = word_piece()["model"]["vocab"]
    return {"vocab.txt": "".join(token + line_end for token in sorted(vocab, key=vocab.get))}


def vocabulary_and_merges(suffix=""):
    model = byte_pairs(suffix)["model"]
    lines = ["#version: 0.2", *map(" ".join, model["merges"]), ""]
    return {"vocab.json": model["vocab"], "merges.txt": "\n".join(lines)}


def stored(test_data, name):
    return {"tokenizer.json": (test_data / "tokenizers" / name / "tokenizer.json").read_bytes()}


def write(folder, files, config=None, model_type=None):
    files = files | {"tokenizer_config.json": config}
    files["config.json"] = model_type and {"model_type": model_type}
    for name, content in files.items():
        if content is not None:
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def check_against_transformers(wick, folder, texts=None, pairs=True):
    reference = AutoTokenizer.from_pretrained(folder)
    texts = texts or TEXTS + random_texts(60, NEW + BERT_TOKENS + ROBERTA_TOKENS + CLIP_TOKENS)
    for text, ids in zip(texts, encode(wick, folder, texts, "ids"), strict=True):
        assert ids == reference.encode(text), ascii(text)
    pair = {"first": "Hello", "second": "the world", "special": True, "max_tokens": 0}
    loaded, found = ask(wick, {"load": str(folder)}, {"input": pair | {"left": False}})
    assert loaded["vocab_size"] == max(reference.get_vocab().values()) + 1
    if pairs:
        expected = reference("Hello", "the world", return_token_type_ids=True)
        assert (found["ids"], found["type_ids"]) == (expected.input_ids, expected.token_type_ids)


# Settings.


def numbered(*tokens):
    first = len(byte_pairs()["model"]["vocab"])
    entries = {token["id"]: token for token in byte_pairs()["added_tokens"]}
    entries |= dict(enumerate(tokens, first))
    return {i: {k: v for k, v in token.items() if k != "id"} for i, token in entries.items()}


TOKEN_FILES = {
    "by id": lambda: (
        {"added_tokens.json": {"<x>": 900}},
        {"added_tokens_decoder": numbered(added("<new>", lstrip=True), added("<role>"))},
    ),
    "roles": lambda: ({}, {"pad_token": "<role>", "eos_token": "<new>", "image_token": "<x>"}),
    "additional": lambda: ({}, {"additional_special_tokens": ["<x>", "<new>"]}),
    "extra": lambda: ({}, {"extra_special_tokens": {"boi_token": "<x>"}, "unk_token": None}),
    "map": lambda: (
        {
            "special_tokens_map.json": {
                "eos_token": {"content": "<new>", "rstrip": True},
                "additional_special_tokens": ["<x>", "<role>"],
            }
        },
        {"eos_token": "<NEW>"},
    ),
    "list": lambda: ({"added_tokens.json": {"<x>": 601, "<new>": 600}}, {"pad_token": "<role>"}),
}


@pytest.mark.parametrize("name", ["PreTrainedTokenizerFast", "GPT2Tokenizer"])
@pytest.mark.parametrize("where", TOKEN_FILES)
def test_tokens_that_only_the_settings_have(wick, tmp_path, where, name):
    files, config = TOKEN_FILES[where]()
    write(tmp_path, {"tokenizer.json": byte_pairs(), **files}, config | {"tokenizer_class": name})
    check_against_transformers(wick, tmp_path)


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("bert", None),
        ("bert", {"do_lower_case": False}),
        ("bert", {"do_lower_case": False, "strip_accents": True, "cls_token": "<s>"}),
        ("distilbert", {"strip_accents": False, "tokenize_chinese_chars": False}),
        ("mpnet", {"do_lower_case": False}),
        (None, {"tokenizer_class": "DistilBertTokenizerFast", "do_lower_case": True}),
    ],
)
def test_word_piece_classes(wick, tmp_path, model_type, config, whole):
    files = {"tokenizer.json": word_piece()} if whole else word_list()
    files["added_tokens.json"] = {"<new>": 500}
    check_against_transformers(wick, write(tmp_path, files, config, model_type))


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("gpt2", None),
        ("gpt2", {"add_prefix_space": True, "add_bos_token": True, "add_eos_token": True}),
        ("roberta", {"add_prefix_space": True}),
        ("roberta", {"split_special_tokens": True}),
        ("clip", {"pad_token": "!"}),
    ],
)
def test_byte_level_classes(wick, tmp_path, model_type, config, whole):
    suffix = "</w>" if model_type == "clip" else ""
    files = {"tokenizer.json": byte_pairs(suffix)} if whole else vocabulary_and_merges(suffix)
    check_against_transformers(wick, write(tmp_path, files, config, model_type))


@pytest.mark.parametrize("model_type", ["qwen2", "qwen3", "whisper"])
def test_a_class_supplies_the_stages_of_a_bare_vocabulary(wick, tmp_path, model_type):
    config = {"additional_special_tokens": WHISPER_TOKENS}
    write(tmp_path, vocabulary_and_merges(), config, model_type)
    check_against_transformers(wick, tmp_path, pairs=model_type != "whisper")


@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("llama", {}),
        ("llama", {"legacy": True, "add_bos_token": True}),
        ("llama", {"add_prefix_space": False}),
        ("phi3", {"legacy": False}),
    ],
)
def test_llamas_class(wick, test_data, tmp_path, model_type, config):
    config = config | {"tokenizer_class": "LlamaTokenizer"}
    files = stored(test_data, "phi-3-mini")
    check_against_transformers(wick, write(tmp_path, files, config, model_type))


def test_a_class_keeps_the_pattern_that_the_model_was_trained_with(wick, tmp_path):
    tokenizer = Tokenizer.from_str(json.dumps(byte_pairs()))
    stages = [pre_tokenizers.Split("e", "isolated"), tokenizer.pre_tokenizer]
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(stages)
    write(tmp_path, {"tokenizer.json": tokenizer.to_str()}, {"tokenizer_class": "GPT2Tokenizer"})
    assert encode(wick, tmp_path, ["the tensor"]) == [tokenizer.encode("the tensor").ids]


@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("gpt2", {}),
        ("gpt2", {"bos_token": None}),
        ("qwen2", {}),
        ("llama", {"tokenizer_class": "RobertaTokenizerFast"}),
        ("llama", {"tokenizer_class": "LlamaTokenizerFast"}),
    ],
)
def test_templates_see_the_tokens_of_the_class(wick, tmp_path, model_type, config):
    template = "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"
    config = config | {"chat_template": template}
    write(tmp_path, {"tokenizer.json": byte_pairs()}, config, model_type)
    chat = [{"role": "user", "content": "Hello"}]
    expected = AutoTokenizer.from_pretrained(tmp_path).apply_chat_template(chat)["input_ids"]
    assert render(wick, tmp_path, chat)["ids"] == expected


# Formats.


def test_text_files_may_come_from_windows(wick, tmp_path_factory):
    for files in (word_list(), vocabulary_and_merges()):
        plain = write(tmp_path_factory.mktemp("plain"), files)
        texts = {name: text for name, text in files.items() if name.endswith(".txt")}
        edited = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in texts.items()}
        windows = write(tmp_path_factory.mktemp("windows"), files | edited)
        assert encode(wick, windows, TEXTS, "ids") == encode(wick, plain, TEXTS, "ids")


PIECE_MODELS = {
    "llama": llama_pieces,
    "gemma": lambda: llama_pieces(add_dummy_prefix=False, user_defined_symbols="<new>,▁▁,▁▁▁"),
    "bpe": lambda: pieces(model_type="bpe"),
    "unigram": pieces,
}
PLAIN_TEXTS = [*CORPUS[:60], " a", "  Hello   world  ", "a<new>b <new>", "ﬁ é 中文 😀😀\t1\n"]


@pytest.mark.parametrize("name", PIECE_MODELS)
def test_sentence_piece(wick, tmp_path, name):
    reference = sentencepiece.SentencePieceProcessor(model_proto=PIECE_MODELS[name]())
    write(tmp_path, {"tokenizer.model": PIECE_MODELS[name]()}, {"add_bos_token": True})
    assert encode(wick, tmp_path, PLAIN_TEXTS, "ids") == reference.encode(PLAIN_TEXTS, add_bos=True)
    if name in ("llama", "gemma"):
        assert encode(wick, tmp_path, PLAIN_TEXTS, "plain_text") == PLAIN_TEXTS


@pytest.mark.parametrize(
    ("model_type", "file", "config"),
    [
        ("xlm-roberta", "sentencepiece.bpe.model", None),
        ("camembert", "sentencepiece.bpe.model", None),
        ("t5", "spiece.model", {"extra_ids": 100}),
        ("mistral", "tokenizer.model", {"add_bos_token": True, "pad_token": "<new>"}),
        ("mistral", "tokenizer.model", {"legacy": False, "add_eos_token": True}),
    ],
)
def test_sentence_piece_classes(wick, tmp_path, model_type, file, config):
    ids = {"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1} if model_type == "t5" else {}
    model = llama_pieces() if model_type == "mistral" else pieces(**ids)
    write(tmp_path, {file: model}, config, model_type)
    check_against_transformers(wick, tmp_path, TEXTS + PLAIN_TEXTS + ["a <mask> <extra_id_3>b"])


def test_tiktoken(wick, test_data, tmp_path):
    source = test_data / "tokenizers/llama3"
    shutil.copyfile(source / "tiktoken.model", tmp_path / "tokenizer.model")
    shutil.copyfile(source / "tokenizer_config.json", tmp_path / "tokenizer_config.json")
    texts, expected = published_cases(test_data, "llama-bpe")
    assert encode(wick, tmp_path, [*texts, "<|eot_id|>"]) == [*expected, [128009]]


def ranks():
    tokens = [bytes([byte]) for byte in range(256)]
    tokens += [b"  ", b"th", b"he", b"the", b" the", b"   ", b"ll", b"Hello", b"\xc3\xa9", b"123"]
    return {token: rank for rank, token in enumerate(tokens)}


def tiktoken_file():
    return b"".join(b"%s %d\n" % (base64.b64encode(token), i) for token, i in ranks().items())


def tekken_file(**more):
    vocab = [{"rank": i, "token_bytes": base64.b64encode(t).decode()} for t, i in ranks().items()]
    sizes = {"default_num_special_tokens": 30, "default_vocab_size": 30 + len(vocab) - 1}
    return {"config": {"pattern": LLAMA3_PATTERN, **sizes}, "vocab": vocab, **more}


def test_tiktokens_special_tokens_keep_their_ids(wick, tmp_path):
    config = {"added_tokens_decoder": {270: {"content": "<new>", "special": True}}}
    write(tmp_path, {"tiktoken.model": tiktoken_file()}, config | {"eos_token": "<x>"})
    assert encode(wick, tmp_path, ["<new><x>"]) == [[270, 271]]


def test_kimi(wick, test_data, tmp_path):
    """Its class and its name in GGUF, over the first of Llama 3's ranks."""
    upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
    lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
    lead, suffix = r"[^\r\n\p{L}\p{N}]?", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    words = [f"{lead}{upper}*{lower}+{suffix}", f"{lead}{upper}+{lower}*{suffix}"]
    rest = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    lines = (test_data / "tokenizers/llama3/tiktoken.model").read_text().splitlines()[:30000]
    used = {base64.b64decode(line.split()[0]): rank for rank, line in enumerate(lines)}
    specials = {"[BOS]": 30000, "[EOS]": 30001, "<|im_end|>": 30003}
    pattern = "|".join([r"[\p{Han}]+", *words, rest])
    reference = tiktoken.Encoding(
        "kimi", pat_str=pattern, mergeable_ranks=used, special_tokens=specials
    )
    numbered = {i: {"content": token, "special": True} for token, i in specials.items()}
    config = {"tokenizer_class": "TikTokenTokenizer", "added_tokens_decoder": numbered}
    write(tmp_path, {"tiktoken.model": "\n".join(lines)}, config | {"bos_token": "[BOS]"})
    path = tmp_path / "out/model.gguf"
    path.parent.mkdir()
    assert export(wick, tmp_path, path, 30010)["warnings"] == []
    texts = random_texts(300, [*specials, " getElementById", " 中文Text"])
    expected = [reference.encode(text, allowed_special="all") for text in texts]
    assert encode(wick, tmp_path, texts, "ids") == expected
    assert encode(wick, path, texts, "ids") == expected


@pytest.mark.parametrize("listed", [True, False])
def test_tekken(wick, tmp_path, listed):
    names = ["<unk>", "<s>", "</s>", "[INST]"]
    entries = [{"rank": i, "token_str": name} for i, name in enumerate(names)]
    write(tmp_path, {"tekken.json": tekken_file(special_tokens=entries[::-1] if listed else None)})
    specials = {name: i for i, name in enumerate(names)} | {"<SPECIAL_29>": 29}
    used = {token: rank + 30 for token, rank in ranks().items() if token != b"123"}
    reference = tiktoken.Encoding(
        "tekken", pat_str=LLAMA3_PATTERN, mergeable_ranks=used, special_tokens=specials
    )
    texts = random_texts(100, list(specials))
    expected = [[1, *reference.encode(text, allowed_special="all")] for text in texts]
    assert encode(wick, tmp_path, texts, "ids") == expected


@pytest.mark.parametrize(
    ("files", "config", "embeds_whole"),
    [
        (word_list, {"do_lower_case": False}, False),
        (vocabulary_and_merges, {"eos_token": "<new>"}, False),
        (lambda: {"tokenizer.json": byte_pairs()}, {"eos_token": "<new>"}, False),
        (lambda: {"tokenizer.model": llama_pieces()}, {"add_bos_token": True}, False),
        (lambda: {"tokenizer.model": llama_pieces()}, {"legacy": False}, True),
        (lambda: {"tokenizer.model": tiktoken_file()}, {"eos_token": "<new>"}, False),
        (lambda: {"tekken.json": tekken_file()}, None, False),
    ],
)
def test_gguf_keeps_the_folders_ids(wick, tmp_path_factory, files, config, embeds_whole):
    folder = write(tmp_path_factory.mktemp("folder"), files(), config)
    path = tmp_path_factory.mktemp("gguf") / "model.gguf"
    assert len(export(wick, folder, path, 700)["warnings"]) == embeds_whole
    texts = TEXTS + PLAIN_TEXTS
    assert encode(wick, path, texts, "ids") == encode(wick, folder, texts, "ids")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: {"tokenizer.model": llama_pieces()[:1001]}, "tokenizer.model: this SentencePiece"),
        (lambda: {"tokenizer.model": b"\n\xff\xff\xff\xff\xff\xff\xff\xff\x7f"}, "cut short"),
        (lambda: {"tokenizer.model": pieces(model_type="char")}, "only bpe and unigram"),
        (lambda: {"tokenizer.model": "version https://git-lfs.github.com/spec/v1\n"}, "Git LFS"),
        (lambda: {"tokenizer.model": "YQ== 0\nYg==\n"}, "line 2 is not tiktoken's"),
        (lambda: {"tokenizer.model": "YQ== 4000000000\n"}, "ids go from 0 to the limit"),
        (lambda: {"vocab.txt": ""}, "vocab.txt: has no tokens"),
        (lambda: {"vocab.txt": b"a\n\xe9\n"}, "vocab.txt: line 2 is not UTF-8"),
        (lambda: {"vocab.json": {"a": 0}}, "vocab.json with merges.txt"),
        (lambda: {"vocab.json": {"a": 0}, "merges.txt": "a a a"}, "merges.txt: line 1: expected"),
        (lambda: {"tekken.json": {"config": {}}}, "tekken.json: config.pattern: must be a"),
        (lambda: word_list() | {"added_tokens.json": {"a": "b"}}, "added_tokens.json: "),
    ],
)
def test_a_broken_file_is_named(wick, tmp_path, files, message):
    assert message in wick.error("tokenize", "-m", write(tmp_path, files()), "-p", "a")


def test_a_vocabulary_that_needs_other_code_is_refused(wick, tmp_path):
    write(tmp_path, word_list(), {"tokenizer_class": "BertJapaneseTokenizer"})
    assert 'the class "BertJapaneseTokenizer"' in wick.error("tokenize", "-m", tmp_path, "-p", "a")
