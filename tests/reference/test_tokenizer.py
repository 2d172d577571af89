"""Ids and decoded text against the `tokenizers` package, and against published cases."""

import base64
import functools
import itertools
import json
import random
import shutil
import subprocess
import unicodedata

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, pre_tokenizers

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORED = ["all-minilm-l6-v2", "falcon", "minimind", "phi-3-mini", "roberta-base", "t5-small"]
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
FRAGMENTS = [
    *[" "] * 12,
    *"aaabbccestxABZ0123456789.,'!?-_#<>|/{}[]\\\n\n\r\t",
    *"\0\x01\x0b\x1c\x7f\x85\xa0\xad\u180e\u200b\u200d\u2028\u3000\ufeff\ufffd▁",
    *"éÉßİıſΣς²½¨ﬁﷺⒶ①ǅ中文日本語かカｶﾞ한국깰😀👍🏽。，٣ไทย",
    *"\u0301\u0308\u0323\u0327\u0345\u093c\u1100\u1161\u11a7\u11a8\u3099\ufe0f",
    *["  ", "\r\n", "'s", "'LL", "n't", "do not", "the", " the", "Hello", " world", "ing", "##"],
    *["1234567", "...", " Việt", "<0x41>", "</w>"],
]


def stage(kind, **fields):
    return {"type": kind, **fields}


def byte_level(add_prefix_space=False, use_regex=True):
    return stage(
        "ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=True, use_regex=use_regex
    )


def split(regex, behavior="Isolated", invert=False):
    return stage("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert)


def replace(content, **pattern):
    return stage("Replace", pattern=pattern, content=content)


def metaspace(scheme, splits=True):
    return stage("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def added(content, **flags):
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": 0, "content": content, **off, **flags}


@functools.cache
def unicode_8():
    """The characters that Unicode 8 assigns, with a few of the private ones."""
    if not shutil.which("perl"):
        pytest.skip("perl supplies the age of each character")
    script = r'print join " ", grep { chr =~ /(?=\p{In=8.0})[^\p{Cs}\p{Co}]/ } 0..0x10FFFF'
    codes = subprocess.run(["perl", "-e", script], capture_output=True, check=True).stdout
    return [chr(int(code)) for code in codes.split()] + ["\ue000", "\U000f0000"]


def random_texts(count, extra=()):
    """Texts dense in what stages treat specially, in `extra`, and in runs of related characters."""
    rng, chars = random.Random(8), unicode_8()

    def fragment():
        kind = rng.random()
        if kind < 0.1 and extra:
            return rng.choice(extra)
        if kind < 0.25:
            start = rng.randrange(rng.choice([2000, 12000, len(chars)]))
            return "".join(rng.choices(chars[start : start + 60], k=rng.randint(1, 4)))
        return rng.choice(FRAGMENTS) * (rng.randint(2, 300) if kind > 0.995 else 1)

    return ["".join(fragment() for _ in range(rng.randint(0, 30))) for _ in range(count)]


def every_character(template):
    """All of Unicode 8, each character put into `template`, and a few hundred to a text."""
    chars = unicode_8()
    return ["".join(map(template.format, chars[i : i + 256])) for i in range(0, len(chars), 256)]


class Pair:
    """One tokenizer.json, run by wick and by `tokenizers`."""

    def __init__(self, wick, path):
        self.driver = wick.binary.with_name("tokenizer_driver")
        self.path = path
        self.reference = Tokenizer.from_file(str(path))
        self.reference.no_padding()
        self.reference.no_truncation()

    def ask(self, key, values):
        requests = [{"load": str(self.path)}, *({key: value} for value in values)]
        lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
        output = subprocess.run([self.driver], input=lines, stdout=subprocess.PIPE, check=True)
        loaded, *replies = map(json.loads, output.stdout.splitlines())
        assert "error" not in loaded, loaded
        assert loaded["vocab_size"] == max(self.reference.get_vocab().values()) + 1
        return replies

    def decoded(self, ids):
        text = self.reference.decode(ids, skip_special_tokens=False)
        return {"text": text, "streamed": text, "plain_text": self.reference.decode(ids)}

    def check_texts(self, texts):
        encode = self.reference.encode
        for text, reply in zip(texts, self.ask("text", texts), strict=True):
            ids, bare_ids = encode(text).ids, encode(text, add_special_tokens=False).ids
            assert reply == {"ids": ids, "bare_ids": bare_ids, **self.decoded(ids)}, ascii(text)

    def check_offsets(self, texts):
        for text, reply in zip(texts, self.ask("locate", texts), strict=True):
            encoding = self.reference.encode(text)
            starts = [0, *itertools.accumulate(len(c.encode()) for c in text)]
            expected = [
                [token, None if sequence is None else [starts[begin], starts[end]]]
                for token, sequence, (begin, end) in zip(
                    encoding.ids, encoding.sequence_ids, encoding.offsets, strict=True
                )
            ]
            assert [[token, place] for token, _, place in reply] == expected, ascii(text)

    def check_inputs(self, count):
        rng, words = random.Random(8), ["a", "the", "b", "Hello", "c"]

        def text():
            return " ".join(rng.choices(words, k=rng.randint(0, 12)))

        cases = [
            {
                "first": text(),
                "second": rng.choice([None, text(), text()]),
                "special": rng.random() < 0.7,
                "max_tokens": rng.choice([0, rng.randint(5, 24), rng.randint(5, 24)]),
                "left": rng.random() < 0.5,
            }
            for _ in range(count)
        ]
        for case, reply in zip(cases, self.ask("input", cases), strict=True):
            if case["max_tokens"]:
                side = "left" if case["left"] else "right"
                self.reference.enable_truncation(case["max_tokens"], direction=side)
            encoding = self.reference.encode(
                case["first"], case["second"], add_special_tokens=case["special"]
            )
            self.reference.no_truncation()
            assert reply == {"ids": encoding.ids, "type_ids": encoding.type_ids}, case

    def check_random_ids(self, count):
        # Stray fallback bytes differ on purpose: see docs/tokenizers.md.
        size, rng = self.reference.get_vocab_size(), random.Random(8)
        stray = {self.reference.token_to_id(f"<0x{byte:02X}>") for byte in range(0x80, 0x100)}
        pools = [[i for i in range(end) if i not in stray] for end in (min(size, 400), size + 9)]
        cases = [rng.choices(rng.choice(pools), k=rng.randint(1, 12)) for _ in range(count)]
        for ids, reply in zip(cases, self.ask("ids", cases), strict=True):
            assert reply == self.decoded(ids), ids


# Real tokenizers.


def llama3_json(folder):
    """Converts Llama 3's tiktoken ranks: each way to cut a token in two is a merge of its rank."""
    visible = [byte for byte in range(256) if chr(byte) in ALPHABET]
    spelling = dict(zip(visible + sorted({*range(256)} - {*visible}), ALPHABET, strict=True))
    vocab = {}
    for line in (folder / "tiktoken.model").read_text().splitlines():
        token, rank = line.split()
        vocab["".join(spelling[byte] for byte in base64.b64decode(token))] = int(rank)
    cuts = (
        (rank, vocab[token[:i]], [token[:i], token[i:]])
        for token, rank in vocab.items()
        for i in range(1, len(token))
        if token[:i] in vocab and token[i:] in vocab
    )
    merges = [pair for _, _, pair in sorted(cuts)]
    specials = json.loads((folder / "tokenizer_config.json").read_text())["added_tokens_decoder"]
    bos = "<|begin_of_text|>"
    single = [{"SpecialToken": {"id": bos, "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    tokens = {bos: {"id": bos, "ids": [128000], "tokens": [bos]}}
    template = stage("TemplateProcessing", single=single, pair=single, special_tokens=tokens)
    return {
        "added_tokens": [{"id": int(key), **token} for key, token in specials.items()],
        "pre_tokenizer": stage(
            "Sequence", pretokenizers=[split(LLAMA3_PATTERN), byte_level(use_regex=False)]
        ),
        "post_processor": stage("Sequence", processors=[byte_level(), template]),
        "decoder": byte_level(),
        "model": stage("BPE", vocab=vocab, merges=merges, ignore_merges=True),
    }


def gpt2_json(roberta):
    """RoBERTa has GPT-2's merges, and GPT-2 numbers its tokens in their order."""
    merges = json.loads(roberta.read_bytes())["model"]["merges"]
    tokens = ALPHABET + [merge.replace(" ", "") for merge in merges]
    return {
        "added_tokens": [added("<|endoftext|>", special=True)],
        "pre_tokenizer": byte_level(),
        "decoder": byte_level(),
        "model": stage("BPE", vocab={token: i for i, token in enumerate(tokens)}, merges=merges),
    }


@pytest.fixture(scope="module")
def made(wick, tmp_path_factory):
    def make(definition):
        path = tmp_path_factory.mktemp("tokenizer") / "tokenizer.json"
        path.write_text(json.dumps(definition, ensure_ascii=False), encoding="utf-8")
        return Pair(wick, path)

    return make


@pytest.fixture(scope="module")
def real(wick, test_data, made):
    folder = test_data / "tokenizers"

    @functools.cache
    def load(name):
        if name == "llama3":
            return made(llama3_json(folder / name))
        if name == "gpt-2":
            return made(gpt2_json(folder / "roberta-base/tokenizer.json"))
        return Pair(wick, folder / name / "tokenizer.json")

    return load


def check_real(pair):
    tokens = [token.content for token in pair.reference.get_added_tokens_decoder().values()]
    pair.check_texts(random_texts(1000, tokens))
    pair.check_texts(every_character("{}"))
    pair.check_texts([unit * 5000 for unit in ["a", " ", "\n", "1", "=", "中", "ab", "\u0301"]])
    pair.check_random_ids(1000)


@pytest.mark.parametrize("name", [*STORED, "llama3"])
def test_real_tokenizer(real, name):
    check_real(real(name))


@pytest.mark.parametrize("name", STORED)
def test_pairs_and_truncation(real, name):
    real(name).check_inputs(400)


@pytest.mark.parametrize("name", [*STORED, "llama3"])
def test_offsets(real, name):
    pair = real(name)
    tokens = [token.content for token in pair.reference.get_added_tokens_decoder().values()]
    texts = random_texts(1000, tokens)
    if name == "t5-small":  # `tokenizers` loses its place where Precompiled deletes a character.
        texts = [text for text in texts if all(map(pair.reference.normalizer.normalize_str, text))]
    pair.check_offsets(texts)


@pytest.mark.parametrize("name", STORED)
def test_token_bytes_add_up_to_the_text(real, name):
    pair = real(name)
    [tokens] = pair.ask("token_bytes", [None])
    decode = functools.partial(pair.reference.decode, skip_special_tokens=False)
    start = pair.reference.encode("a", add_special_tokens=False).ids
    for text in random_texts(300):
        ids = pair.reference.encode(text).ids
        found = b"".join(bytes(tokens[i][0]) for i in ids).decode(errors="replace")
        assert decode(start) + found == decode(start + ids), ascii(text)
    added_tokens = pair.reference.get_added_tokens_decoder().items()
    specials = {i for i, token in added_tokens if token.special}
    assert {i for i, (_, special) in enumerate(tokens) if special} == specials


def test_smollm2(wick):
    try:
        path = hf_hub_download(SMOLLM2, "tokenizer.json")
    except OSError as error:
        pytest.skip(f"{SMOLLM2} cannot be downloaded: {error}")
    check_real(Pair(wick, path))


@pytest.mark.parametrize(
    ("name", "cases"),
    [
        ("phi-3-mini", "llama-spm"),
        ("phi-3-mini", "phi-3"),
        ("all-minilm-l6-v2", "bert-bge"),
        ("falcon", "falcon"),
        ("llama3", "llama-bpe"),
        ("gpt-2", "gpt-2"),
    ],
)
def test_gguf_vocab_cases(real, test_data, name, cases):
    stem = test_data / f"gguf-vocab/ggml-vocab-{cases}.gguf"
    texts = stem.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")
    lines = stem.with_suffix(".gguf.out").read_text().splitlines()
    assert len(lines) == 46
    found = [reply["bare_ids"] for reply in real(name).ask("text", texts[:-1])]
    assert found == [[int(word) for word in line.split()] for line in lines]


@pytest.mark.parametrize(
    ("name", "model", "start"),
    [
        ("phi-3-mini", "coreml-projects/Llama-2-7b-chat-coreml", [1]),
        ("all-minilm-l6-v2", "bert-base-uncased", []),
        ("all-minilm-l6-v2", "google-bert/bert-base-uncased", []),
        ("falcon", "tiiuae/falcon-7b", []),
        ("t5-small", "t5-base", []),
        ("llama3", "pcuenq/Llama-3.2-1B-Instruct-tokenizer", []),
        ("gpt-2", "distilgpt2", []),
    ],
)
def test_published_cases(real, test_data, name, model, start):
    models = json.loads((test_data / "tokenizer-cases/tokenizer_tests.json").read_bytes())
    replies = real(name).ask("text", [case["input"] for case in models[model]])
    expected = [case["encoded"]["input_ids"] for case in models[model]]
    assert [start + reply["ids"] for reply in replies] == expected
    real(name).check_texts(sorted({case["input"] for cases in models.values() for case in cases}))


def test_llama3_takes_a_word_that_is_a_token_whole(real):
    assert real("llama3").ask("text", [" Việt"])[0]["bare_ids"] == [101798]


# Each stage and option, in small tokenizers that need no data.


def transparent(**stages):
    """A tokenizer whose ids show each byte of each word, and where each word ends."""
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), *"abc#.'s ▁", "##a", "a</w>", "do not"]
    vocab = {token: i for i, token in enumerate(tokens)}
    model = stage("BPE", vocab=vocab, merges=[], byte_fallback=True, end_of_word_suffix="\1")
    return {"model": model, "decoder": stage("ByteFallback"), **stages}


BYTES = stage("BPE", vocab={f"<0x{i:02X}>": i for i in range(256)}, merges=[], byte_fallback=True)


def bert_normalizer(clean, chinese, accents, lowercase):
    return stage(
        "BertNormalizer",
        clean_text=clean,
        handle_chinese_chars=chinese,
        strip_accents=accents,
        lowercase=lowercase,
    )


def describe(value):
    return json.dumps(value)[:70]


UNICODE_NORMALIZERS = [
    *map(stage, ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt"]),
    bert_normalizer(True, True, None, True),
]
NORMALIZERS = [
    *UNICODE_NORMALIZERS,
    stage("ByteLevel"),
    stage("Prepend", prepend="▁"),
    stage("Strip", strip_left=True, strip_right=False),
    stage("Strip", strip_left=False, strip_right=True),
    bert_normalizer(False, False, None, False),
    bert_normalizer(True, False, True, False),
    bert_normalizer(False, True, False, True),
    replace("$0\\1", String="."),
    replace("-", String=""),
    replace("_", Regex=" {2,}"),
    replace("_", Regex="a*"),
]
UNICODE_PRE_TOKENIZERS = [
    stage("Whitespace"),
    stage("BertPreTokenizer"),
    stage("Digits", individual_digits=True),
    split(r"\w+"),
    split(r"\d+|\s+|\p{Han}+|\p{Lu}+|\p{M}+|[\p{P}\p{S}]+"),
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
PATTERNS = [
    LLAMA3_PATTERN,
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t)?",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"[\p{Han}]+|[\p{Lu}\p{Ll}\p{Lo}&&[^\p{Han}]]+",
    r"[!\"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[一-龥぀-ゟ゠-ヿ]+",
    r"\d{1,3}(?=(?:\d{3})*\b)",
    r"\s+$|^.|\A..|.\z|\S\Z",
    r"\b",
    r"\B.",
    r"[^\W\d]+|\W{2}",
    r"\h+|\v|\u00e9|\x{4e2d}|\x01|\p{^L}\H",
    r"a{,2}b|c{2}?e|{|x{a}|1{1,}?",
    r"(?m:.\t)|a(?i)b|z",
    r"(?<=a)[bc]|(?<!\s)\d|(a|b)+|[]a-]",
]
PRE_TOKENIZERS = [
    *UNICODE_PRE_TOKENIZERS,
    stage("WhitespaceSplit"),
    stage("Digits", individual_digits=False),
    stage("CharDelimiterSplit", delimiter="中"),
    stage("FixedLength", length=3),
    stage("Punctuation"),
    stage("Split", pattern={"String": "."}, behavior="Removed", invert=False),
    stage("Metaspace", replacement="▁", add_prefix_space=True),
    *(stage("Punctuation", behavior=behavior) for behavior in BEHAVIORS),
    *(split(r"\s|a*", behavior, invert) for behavior in BEHAVIORS for invert in (False, True)),
    *(split(r"\s|a+", behavior, invert) for behavior in BEHAVIORS for invert in (False, True)),
    *(byte_level(prefix, regex) for prefix in (False, True) for regex in (False, True)),
    *(metaspace(scheme, cut) for scheme in ("always", "first", "never") for cut in (False, True)),
    *map(split, PATTERNS),
]
FUSED = [stage("ByteFallback"), stage("Fuse")]
DECODERS = [
    [],
    [byte_level()],
    [metaspace("always")],
    [metaspace("never")],
    [stage("WordPiece", prefix="##", cleanup=True)],
    [stage("WordPiece", prefix="#", cleanup=False)],
    [stage("BPEDecoder", suffix="</w>"), stage("Strip", content="a", start=1, stop=0)],
    [replace("_", Regex="a|s*"), replace("+", Regex="_")],
    [stage("ByteFallback"), metaspace("first")],
    [*FUSED, replace("<>", String="a#"), replace("", String="##a")],
    [*FUSED, metaspace("always"), stage("Strip", content=" ", start=2, stop=0)],
    [*FUSED, replace("", String="..")],
]


@pytest.mark.parametrize("normalizer", NORMALIZERS, ids=describe)
def test_normalizer(made, normalizer):
    # The marker shows whether the text's first character survived.
    words = stage("Sequence", pretokenizers=[stage("WhitespaceSplit"), metaspace("first")])
    made(transparent(normalizer=normalizer)).check_texts(random_texts(300))
    made(transparent(normalizer=normalizer, pre_tokenizer=words)).check_texts(random_texts(300))
    made({"normalizer": normalizer, "model": BYTES}).check_offsets(random_texts(300))


@pytest.mark.parametrize("pre_tokenizer", PRE_TOKENIZERS, ids=describe)
def test_pre_tokenizer(made, pre_tokenizer):
    pair = made(transparent(pre_tokenizer=pre_tokenizer, added_tokens=[added("<s>")]))
    pair.check_texts(random_texts(300, ["<s>"]))
    made({"pre_tokenizer": pre_tokenizer, "model": BYTES}).check_offsets(random_texts(100))


@pytest.mark.parametrize("normalizer", UNICODE_NORMALIZERS, ids=describe)
def test_normalizer_on_every_character(made, normalizer):
    texts = every_character("{}")
    decomposed = [unicodedata.normalize("NFD", text) for text in texts]
    made(transparent(normalizer=normalizer)).check_texts(sorted({*texts, *decomposed}))


@pytest.mark.parametrize("pre_tokenizer", UNICODE_PRE_TOKENIZERS, ids=describe)
def test_pre_tokenizer_on_every_character(made, pre_tokenizer):
    made(transparent(pre_tokenizer=pre_tokenizer)).check_texts(every_character("a{}"))


@pytest.mark.parametrize("stages", DECODERS, ids=describe)
def test_decoder(made, stages):
    pair = made(transparent(decoder=stage("Sequence", decoders=stages) if stages else None))
    rng = random.Random(8)
    pool = [0x20, 0x61, *range(256, pair.reference.get_vocab_size())]
    cases = [rng.choices(pool, k=rng.randint(1, 10)) for _ in range(500)]
    assert pair.ask("ids", cases) == [pair.decoded(ids) for ids in cases]


@pytest.mark.parametrize("normalizer", [None, stage("Lowercase"), stage("Prepend", prepend="▁")])
def test_added_tokens(made, normalizer):
    tokens = [
        added("<L>", lstrip=True, special=True),
        added("<R>", rstrip=True),
        added("<LR>", lstrip=True, rstrip=True, normalized=True, special=True),
        added("Hello", normalized=True),
        added("ing", single_word=True),
        added("in"),
        added("in>", special=True),
        added("a", single_word=True, normalized=True),
        added("  "),
        added("中文", single_word=True, lstrip=True),
    ]
    stages = {"normalizer": normalizer, "pre_tokenizer": metaspace("first")}
    pair = made(transparent(added_tokens=tokens, **stages))
    pair.check_texts(random_texts(1000, [token["content"] for token in tokens]))


def test_single_word_beside_every_character(made):
    pair = made(transparent(added_tokens=[added("<w>", single_word=True)]))
    pair.check_texts(every_character("{}<w> "))


def random_bpe(rng, prefix, suffix):
    """Merges in random order, so that a merge often makes a pair of an earlier rank."""
    starts, ends = ["", prefix], ["", suffix]
    tokens = sorted({start + c + end for c in "abc" for start in starts for end in ends})
    merges = []
    for _ in range(60):
        left = rng.choice([token for token in tokens if not (suffix and token.endswith(suffix))])
        right = rng.choice([token for token in tokens if token.startswith(prefix)])
        merges.append([left, right])
        tokens.append(left + right.removeprefix(prefix))
    rng.shuffle(merges)
    tokens = dict.fromkeys([*tokens, "?", "<0xC3>", "<0xA9>"])
    return stage(
        "BPE",
        vocab={token: i for i, token in enumerate(tokens)},
        merges=merges,
        continuing_subword_prefix=prefix,
        end_of_word_suffix=suffix,
        unk_token=rng.choice([None, "?"]),
        **{flag: rng.random() < 0.5 for flag in ["fuse_unk", "byte_fallback", "ignore_merges"]},
    )


def random_pieces(rng):
    pieces = ("".join(rng.choices("abc", k=rng.randint(1, 4))) for _ in range(30))
    return ["?", "<0xC3>", "<0xA9>", *dict.fromkeys(pieces)]


def random_unigram(rng):
    vocab = [[piece, rng.choice([-2, -rng.uniform(1, 20)])] for piece in random_pieces(rng)]
    return stage("Unigram", vocab=vocab, unk_id=0, byte_fallback=rng.random() < 0.5)


def random_words(rng, kind):
    pieces = [*random_pieces(rng), *("##" + piece for piece in random_pieces(rng))]
    vocab = {piece: 2 * i for i, piece in enumerate(pieces)}
    options = {"continuing_subword_prefix": "##", "max_input_chars_per_word": 8}
    return stage(kind, vocab=vocab, unk_token="?", **options)


MODELS = {
    "BPE": lambda rng: random_bpe(rng, "", ""),
    "BPE with affixes": lambda rng: random_bpe(rng, "##", "</w>"),
    "Unigram": random_unigram,
    "WordPiece": lambda rng: random_words(rng, "WordPiece"),
    "WordLevel": lambda rng: random_words(rng, "WordLevel"),
}


@pytest.mark.parametrize("kind", MODELS)
def test_random_model(made, kind):
    rng = random.Random(8)
    markers = stage("BertProcessing", cls=["?", 0], sep=["?", 2])
    for _ in range(20):
        texts = [
            "".join(rng.choices(letters, k=rng.randint(0, most)))
            for letters in ["a", "aab", "abc", "aabbccéx?"]
            for most in [4, 10, 400]
            for _ in range(8)
        ]
        pair = made({"model": MODELS[kind](rng), "post_processor": markers})
        pair.check_texts(texts)
        pair.check_offsets(texts)


def template(*pieces):
    """Each piece is a name and a type id."""
    return [
        {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": type_id}}
        for name, type_id in pieces
    ]


TEMPLATE = stage(
    "TemplateProcessing",
    single=template(("A", 1), ("end", 2)),
    pair=template(("B", 3), ("end", 0), ("A", 1), ("end", 2)),
    special_tokens={"end": {"id": "end", "ids": [1, 2], "tokens": ["x", "y"]}},
)
CLS_AND_SEP = {"cls": ["x", 1], "sep": ["y", 2]}
POST_PROCESSORS = [
    None,
    byte_level(),
    TEMPLATE,
    stage("Sequence", processors=[byte_level(), TEMPLATE]),
    stage("BertProcessing", **CLS_AND_SEP),
    stage("RobertaProcessing", **CLS_AND_SEP, trim_offsets=True, add_prefix_space=True),
]


@pytest.mark.parametrize("processor", POST_PROCESSORS, ids=describe)
def test_post_processor(made, processor):
    made({"model": BYTES, "post_processor": processor}).check_inputs(200)


def test_tokenize_command(wick, made, tmp_path):
    pair = made(transparent(post_processor=stage("BertProcessing", cls=["a", 1], sep=["b", 2])))
    text = "a\r\n\0깰 "
    (tmp_path / "prompt").write_bytes(text.encode())
    reply = wick.json("tokenize", "-m", pair.path, "--prompt-file", tmp_path / "prompt")
    assert reply["ids"] == pair.reference.encode(text).ids
    assert reply["text"] == pair.decoded(reply["ids"])["text"]
